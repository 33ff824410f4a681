// Decisions over time, as stacked bars.

import { el, fill, say } from './dom.js';
import { clock, count, now, span } from './format.js';

const BARS = 120;
export const DECISIONS = ['allow', 'deny', 'audit', 'hold'];

/** @param {number[]} counts */
export const sum = (counts) => counts.reduce((total, value) => total + value, 0);

export class Chart {
  #columns = Array.from({ length: BARS }, () => el('div', '', ...DECISIONS.map((word) => el('i', word))));
  #plot = el('div', { className: 'plot', role: 'img' }, ...this.#columns);
  #labels = [el('span', ''), el('span', ''), el('span', '')];
  #drawn = '';
  root = el('figure', 'chart', this.#plot, el('figcaption', '', ...this.#labels));

  /** @param {(time: number) => void} onPick Is told the end of a bar that was clicked. */
  constructor(onPick) {
    for (const column of this.#columns) column.onclick = () => onPick(Number(column.dataset.end));
  }

  /**
   * It ends at the present or, if it would then be empty, at the last bar.
   * @param {number[][]} bars As in console/feed.h.
   * @param {number} step
   */
  draw(bars, step) {
    const counts = new Map(bars.map(([time, ...each]) => [time, each]));
    const latest = Math.max(0, ...counts.keys());
    const present = Math.floor(now() / step) * step;
    const last = latest && (latest <= present - BARS * step || latest > present) ? latest : present;
    const times = this.#columns.map((_, index) => last - (BARS - 1 - index) * step);
    const look = `${times[0]} ${step} ${bars}`;
    if (look === this.#drawn) return;
    this.#drawn = look;
    const peak = Math.max(...times.map((time) => sum(counts.get(time) ?? [])));
    times.forEach((time, index) => this.#drawBar(this.#columns[index], time, step, counts.get(time) ?? [], peak));
    const scale = peak ? `Peak: ${count(peak)} in ${span(step)}` : 'No decisions';
    say(this.#labels[0], clock(times[0]));
    say(this.#labels[1], scale);
    fill(this.#labels[2], last === present ? 'now' : clock(last + step));
    this.#plot.ariaLabel = `Decisions since ${clock(times[0])}. ${scale}.`;
  }

  /**
   * @param {HTMLElement} column
   * @param {number} time
   * @param {number} step
   * @param {number[]} counts
   * @param {number} peak
   */
  #drawBar(column, time, step, counts, peak) {
    column.dataset.end = `${time + step}`;
    column.title = [
      clock(time),
      ...counts.flatMap((value, kind) => (value ? `${count(value)} ${DECISIONS[kind]}` : [])),
    ].join('\n');
    // One denial among thousands of allowed requests must still show.
    column.querySelectorAll('i').forEach((part, kind) => {
      part.style.height = counts[kind] ? `max(3px, ${(100 * counts[kind]) / peak}%)` : '0';
    });
  }
}
