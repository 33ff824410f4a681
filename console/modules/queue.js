// What waits for a reviewer: suggestions in one view, and holds in another.

import { cause, el, toast } from './dom.js';
import { ago, count, counted, destination, fileName } from './format.js';
import { undoButton } from './history.js';
import { countdown, itemInFull } from './item.js';
import { actions } from './line.js';
import { badge, card, empty } from './parts.js';
import { Split } from './split.js';

/** @import { Item, Overview, Shell, Verdict } from './types.js' */

/** @type {Record<string, string>} */
const DONE = { approve: 'Approved', reject: 'Rejected', mute: 'Muted' };

/** @param {Item} item */
const timing = (item) => (item.kind === 'hold' ? countdown(item) : ago(item.last));

/** @param {Item} item */
function draw(item) {
  return card(
    [
      el('b', '', destination(item)),
      item.kind === 'proposal' && badge('proposal'),
      item.escalated && badge('escalated'),
      !!item.risks?.length && badge(counted(item.risks.length, 'risk'), 'warn'),
    ],
    [
      el('span', '', [fileName(item.binary), item.sandboxes?.[0]?.name].filter(Boolean).join(' in ')),
      item.count > 1 && el('span', '', `${count(item.count)}×`),
      el('span', '', timing(item)),
    ],
  ).toSpliced(1, 0, el('div', 'line mono', el('span', '', item.summary)));
}

export class Queue {
  #shell;
  #isForHolds;
  /** @type {Item[]} */
  #items = [];
  #gone = el('p', { className: 'note', role: 'status' }, 'This no longer waits for a decision.');

  /**
   * @param {Shell} shell
   * @param {boolean} isForHolds
   */
  constructor(shell, isForHolds) {
    this.#shell = shell;
    this.#isForHolds = isForHolds;
    this.title = isForHolds ? 'Holds' : 'Review';
    /** @type {Split<Item>} */
    this.split = new Split({
      label: isForHolds ? 'Held requests' : 'Suggestions',
      className: 'cards',
      draw,
      look: (item) => JSON.stringify(item) + timing(item),
      onChoice: (item) => this.#describe(item.id),
    });
    this.root = el('section', 'view', this.split.root);
  }

  /**
   * Rows keep their order, so that a busy workload cannot move one under the pointer.
   * @param {Overview} overview
   */
  update({ queue }) {
    const wasEmpty = !this.#items.length;
    const places = new Map(this.root.hidden ? [] : this.#items.map(({ id }, index) => [id, index]));
    this.#items = queue
      .filter(({ kind }) => (kind === 'hold') === this.#isForHolds)
      .sort((a, b) => (places.get(a.id) ?? places.size) - (places.get(b.id) ?? places.size));
    this.split.show(
      this.#items,
      this.#isForHolds
        ? empty(
            'No request is waiting',
            'A request waits here when a rule says to ask, or under ',
            el('code', '', 'postern run --ask'),
            '.',
          )
        : empty(
            'Nothing to review',
            'Each denial is drafted into the narrowest rule that would admit it, and shown here.',
          ),
    );
    this.#noteIfGone();
    // A newcomer never takes the place of what was being read.
    if (wasEmpty && !this.split.chosen && !this.root.hidden) this.enter();
    return this.#items.length;
  }

  #noteIfGone() {
    const isGone = !this.#items.some(({ id }) => id === this.split.chosen?.id);
    this.#gone.hidden = !isGone;
    this.split.detail.querySelector('.actions')?.toggleAttribute('hidden', isGone);
  }

  /** The details are asked for anew, as time has passed. */
  enter() {
    const item = this.#items.find(({ id }) => id === this.split.chosen?.id) ?? this.#items[0];
    this.split.choose(undefined);
    this.split.choose(item);
  }

  /** @param {string} id */
  find(id) {
    const item = this.#items.find((each) => each.id === id);
    if (item) this.split.open(item);
  }

  /** @param {string} id */
  async #describe(id) {
    const parts = await actions.ask('show', { id }).then(
      (item) => itemInFull(item, this.#shell, (call, fields) => this.#decide(item, call, fields)),
      (error) => [el('p', 'note bad', cause(error))],
    );
    if (id !== this.split.chosen?.id) return;
    this.split.describe(this.#gone, ...parts);
    this.#noteIfGone();
  }

  /**
   * @param {Item} item
   * @param {string} call
   * @param {object} fields
   */
  async #decide(item, call, fields) {
    /** @type {Verdict} */
    const verdict = await actions.ask(call, { id: item.id, ...fields }).catch(async (error) => {
      // The diff may have changed since it was shown. The focus leaves the button, so that it is read first.
      this.split.pane.focus();
      await this.#describe(item.id);
      throw error;
    });
    toast(
      'good',
      el('span', '', `${DONE[call]}: ${item.summary} at ${destination(item)}`),
      undoButton(verdict, this.#shell),
    );
    const at = this.#items.findIndex(({ id }) => id === item.id);
    const next = this.#items[at + 1] ?? this.#items[at - 1];
    if (this.split.chosen?.id === item.id) {
      this.split.close();
      this.split.choose(next);
    }
    await this.#shell.refresh();
  }
}
