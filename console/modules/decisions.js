// The log, live.

import { Chart, DECISIONS, sum } from './chart.js';
import { button, cause, el, fill, say, select } from './dom.js';
import { clock, count, counted } from './format.js';
import { Disconnected, Line, sleep } from './line.js';
import { empty } from './parts.js';
import { COLUMNS, recordInFull, recordRow } from './record.js';
import { Split } from './split.js';

/** @import { LogRecord, News, Overview, Shell } from './types.js' */

const MOST_ROWS = 300;
const KEYS = new Map([
  ['program', 'binary'],
  ['label', 'labels'],
  ...['host', 'sandbox', 'code', 'layer', 'method', 'path', 'tool', 'status', 'policy', 'id'].map(
    (key) => /** @type {[string, string]} */ ([key, key]),
  ),
]);

/** @param {string} text Words, and terms such as host:*.example.com. Quotes keep spaces. */
function parseSearch(text) {
  const pieces = (text.match(/(?:[^\s"]|"[^"]*"?)+/g) ?? []).map((piece) => piece.replaceAll('"', ''));
  /** @type {string[][]} */
  const terms = [];
  /** @type {string[]} */
  const words = [];
  for (const piece of pieces) {
    const [, name = '', pattern] = /^(\w+):(.*)/s.exec(piece) ?? [];
    const key = KEYS.get(name);
    if (!key) words.push(piece.replace(/^https?:\/\//, ''));
    else if (pattern) terms.push([key, pattern]);
  }
  return { terms, words };
}

/**
 * The label, view and target of a button that goes on from a record, if anything does.
 * @param {LogRecord} record
 * @param {Overview} overview
 */
function lead(record, { queue, sandboxes }) {
  if (record.finding && sandboxes.some(({ name }) => name === record.sandbox)) {
    return ['Go to the sandbox', 'sandboxes', `${record.sandbox}`];
  }
  const exact = queue.find(({ decisions }) => decisions?.includes(record.id));
  const item =
    exact ??
    queue.find(
      ({ kind, host, port, binary }) =>
        record.decision !== 'allow' &&
        kind !== 'hold' &&
        host === record.host &&
        port === record.port &&
        binary === record.binary,
    );
  return (
    item && [exact ? 'Review this request' : 'Review this host', item.kind === 'hold' ? 'holds' : 'review', item.id]
  );
}

export class Decisions {
  title = 'Decisions';
  #shell;
  /** Oldest first. @type {Map<string, LogRecord>} */
  #records = new Map();
  /** @type {Overview | undefined} */
  #overview;
  #isStale = true;
  #isWhole = false;
  /** @type {string | undefined} */
  #until;
  #total = 0;
  #shownTotal = 0;
  #isCaughtUp = false;
  #problem = '';

  #search = el('input', {
    type: 'search',
    ariaLabel: 'Search',
    ariaKeyShortcuts: '/',
    spellcheck: false,
    maxLength: 1000,
    placeholder: 'Search, or host:*.example.com program:curl sandbox:build-*',
    oninput: () => this.#restart(),
  });
  #toggles = [
    ...DECISIONS.map((word) => ['decision', word, word]),
    ['error', '*', 'failed'],
    ['finding', 'true', 'findings'],
  ].map(([key, pattern, label]) => ({ term: [key, pattern], element: this.#toggle(label, () => this.#restart()) }));
  #range = select('Time that the chart spans', [
    [1, '2 minutes'],
    [30, '1 hour'],
    [720, '1 day'],
    [21_600, '30 days'],
  ]);
  #pause = this.#toggle('Pause', () => this.#showRows());
  #chart = new Chart((time) => this.#lookBack(new Date(time * 1000).toISOString()));
  #tally = el('span', 'dim');
  #fresh = button('', () => this.#resume(), 'link');
  #latest = button('Back to the latest', () => this.#lookBack(undefined), 'link');
  #older = button('Older', () => this.#lookBack(this.#oldestTime()), 'link');
  #whole = button(
    'Search the whole log',
    () => {
      this.#isWhole = true;
      this.#restart();
    },
    'link',
  );
  #links = el('p', '');

  /** @type {Split<LogRecord>} */
  split = new Split({
    label: 'Decisions',
    className: 'table',
    head: el('div', { className: 'row head', ariaHidden: 'true' }, ...COLUMNS.map((name) => el('span', '', name))),
    draw: recordRow,
    onChoice: (record) => this.#describe(record),
  });

  root = el(
    'section',
    'view',
    el(
      'div',
      'tools',
      this.#search,
      el('div', 'toggles', ...this.#toggles.map(({ element }) => element)),
      this.#range,
      this.#pause,
    ),
    this.#chart.root,
    el('div', 'tally', this.#tally, this.#fresh, this.#older, this.#latest, this.#whole),
    this.split.root,
  );

  /** @param {Shell} shell */
  constructor(shell) {
    this.#shell = shell;
    this.#pause.ariaKeyShortcuts = 'p';
    this.#range.onchange = () => this.#restart();
    this.#search.onkeydown = ({ key }) => key !== 'Enter' || this.split.step(-Infinity);
    this.#follow();
  }

  /** @param {Overview} overview */
  update(overview) {
    this.#overview = overview;
    this.#showLink();
    return 0;
  }

  /** @param {string} text */
  find(text) {
    this.#search.value = text;
    for (const { element } of this.#toggles) element.ariaPressed = 'false';
    this.split.close();
    this.#lookBack(undefined);
  }

  /**
   * @param {string} label
   * @param {() => void} onChange
   */
  #toggle(label, onChange) {
    const element = el('button', { className: label, ariaPressed: 'false' }, label);
    element.onclick = () => {
      element.ariaPressed = `${element.ariaPressed !== 'true'}`;
      onChange();
    };
    return element;
  }

  #restart() {
    this.#isStale = true;
    this.#resume();
  }

  #resume() {
    this.#pause.ariaPressed = 'false';
    this.split.scroller.scrollTop = 0;
    this.#showRows(true);
  }

  /** @param {string | undefined} until */
  #lookBack(until) {
    this.#until = until;
    this.#restart();
  }

  /** Of the row that was written first. A long stream's second record is dated from its start, so it will not do. */
  #oldestTime() {
    const records = [...this.#records.values()];
    return (records.find(({ phase }) => phase !== 'end') ?? records[0])?.time;
  }

  #wish() {
    const { terms, words } = parseSearch(this.#search.value);
    const pressed = this.#toggles.filter(({ element }) => element.ariaPressed === 'true');
    return {
      terms: [...terms, ...pressed.map(({ term }) => term)],
      words,
      until: this.#until,
      whole: this.#isWhole,
      step: Number(this.#range.value),
    };
  }

  async #follow() {
    const line = new Line();
    for (;;) {
      const isFirst = this.#isStale;
      this.#isStale = false;
      try {
        const news = await (isFirst ? line.ask('watch', this.#wish()) : line.ask('more'));
        if (!this.#isStale) this.#take(news, isFirst);
        if (news.caught_up && news.rows.length) await sleep(100);
      } catch (error) {
        this.#isStale = true;
        if (!(error instanceof Disconnected)) {
          this.#problem = cause(error);
          this.#records.clear();
          this.#showRows(true);
        }
        await sleep(1000);
      }
    }
  }

  /**
   * @param {News} news
   * @param {boolean} isFirst
   */
  #take(news, isFirst) {
    if (isFirst) this.#records.clear();
    for (const record of news.rows) this.#records.set(record.id, record);
    for (const id of this.#records.keys()) if (this.#records.size > MOST_ROWS) this.#records.delete(id);
    const isLoading = isFirst || !this.#isCaughtUp;
    this.#problem = '';
    this.#isCaughtUp = news.caught_up || !isLoading;
    this.#total = sum(news.totals);
    this.#chart.draw(news.bars, Number(this.#range.value));
    this.#showTally(news);
    this.#showRows(isLoading);
    const newer = news.rows.findLast(({ id }) => id === this.split.chosen?.id);
    if (newer) this.#describe(newer);
    if (news.rows.some(({ decision }) => decision !== 'allow')) this.#shell.refresh();
  }

  /** @param {News} news */
  #showTally({ totals, read, damaged, caught_up, partial }) {
    const kinds = totals.flatMap((value, kind) => (value ? `${count(value)} ${DECISIONS[kind]}` : [])).join(', ');
    say(
      this.#tally,
      [
        counted(this.#total, 'decision') + (this.#until ? ` before ${clock(Date.parse(this.#until) / 1000)}` : ''),
        kinds,
        !caught_up && `still reading, at line ${count(read)}`,
        partial && 'only the end of the log was read',
        damaged && `${counted(damaged, 'damaged line')} skipped`,
      ]
        .filter(Boolean)
        .join(' · '),
    );
    this.#whole.hidden = !partial;
    this.#latest.hidden = !this.#until;
    this.#older.hidden = this.#total <= this.#records.size;
  }

  /** Rows stay where they are while someone is reading further down. */
  #showRows(isForced = false) {
    const isHeld = !isForced && (this.#pause.ariaPressed === 'true' || this.split.scroller.scrollTop > 0);
    if (!isHeld) {
      this.#shownTotal = this.#total;
      this.split.show([...this.#records.values()].reverse(), this.#vacancy());
    }
    this.#fresh.hidden = this.#total <= this.#shownTotal;
    say(this.#fresh, `Show ${count(this.#total - this.#shownTotal)} new`);
  }

  #vacancy() {
    const { terms, words, until } = this.#wish();
    if (this.#problem) return empty('The log cannot be shown', this.#problem);
    if (!this.#isCaughtUp) return empty('Reading the log');
    if (terms.length || words.length || until)
      return empty('Nothing matches', 'New matches appear as they are logged.');
    return empty(
      'No decisions yet',
      'Start a sandbox with ',
      el('code', '', 'postern run -- COMMAND'),
      '. This page follows ',
      el('code', '', this.#overview?.log ?? 'the log'),
      '.',
    );
  }

  /** @param {LogRecord} record */
  #describe(record) {
    fill(this.#links);
    this.#showLink();
    this.split.describe(
      ...recordInFull(
        record,
        (term) => {
          this.#search.value = `${this.#search.value} ${term}`.trim();
          this.#restart();
        },
        this.#links,
      ),
    );
  }

  /** Leads from a refusal to what waits for a reviewer, and from a finding to its sandbox. */
  #showLink() {
    const [label, view, target] =
      (this.split.chosen && this.#overview && lead(this.split.chosen, this.#overview)) ?? [];
    if (this.#links.textContent === label && this.#links.dataset.target === target) return;
    this.#links.dataset.target = target;
    fill(this.#links, label && view && button(label, () => this.#shell.go(view, target), 'primary', 'a'));
  }
}
