// A list, beside the details of its chosen row.

import { button, el, fill } from './dom.js';

/** @import { Child } from './dom.js' */

let rowCount = 0;

/** @template {{ id: string }} Row */
export class Split {
  /** @type {Map<string, { row: Row, element: HTMLElement, look: unknown }>} */
  #shown = new Map();
  #vacancy = el('div', '');
  #options;
  /** The user's choice stays, even when its row has gone. @type {Row | undefined} */
  chosen;

  /**
   * A row is drawn again when `look` changes, which by default is the row itself.
   * @param {{ label: string, className: string, head?: Child, draw(row: Row): Child[], look?(row: Row): unknown,
   *   onChoice(row: Row): void }} options
   */
  constructor(options) {
    this.#options = options;
    this.list = el('div', { role: 'listbox', ariaLabel: options.label, tabIndex: 0 });
    this.scroller = el('div', 'scroller', options.head, this.list, this.#vacancy);
    this.detail = el('div', 'detail');
    this.pane = el(
      'aside',
      { className: 'pane', ariaLabel: 'Details', tabIndex: -1 },
      button('Close', () => this.close(), 'quiet close'),
      this.detail,
    );
    this.root = el('div', `split ${options.className}`, this.scroller, this.pane);
    this.list.onkeydown = (event) => this.#onKey(event);
  }

  /**
   * Keeps the elements of rows that stay, and with them the place to which the list is scrolled.
   * @param {Row[]} rows
   * @param {Child} vacancy Shown when there are none.
   */
  show(rows, vacancy) {
    const before = this.#shown;
    this.#shown = new Map(rows.map((row) => [row.id, this.#drawn(row, before.get(row.id))]));
    for (const [id, { element }] of before) if (!this.#shown.has(id)) element.remove();
    let next = this.list.firstElementChild;
    for (const { element } of this.#shown.values()) {
      if (element === next) next = next.nextElementSibling;
      else this.list.insertBefore(element, next);
    }
    if (rows.length || !(vacancy instanceof Node && vacancy.isEqualNode(this.#vacancy.firstChild))) {
      fill(this.#vacancy, !rows.length && vacancy);
    }
    this.root.classList.toggle('vacant', !rows.length);
    this.#mark();
  }

  /**
   * @param {Row} row
   * @param {{ element: HTMLElement, look: unknown }} [old]
   */
  #drawn(row, old) {
    const look = this.#options.look?.(row) ?? row;
    const element = old?.element ?? el('div', { role: 'option', id: `row-${rowCount++}`, className: 'row' });
    if (look !== old?.look) fill(element, ...this.#options.draw(row));
    element.onclick = () => this.open(row);
    return { row, element, look };
  }

  #mark() {
    const element = this.chosen && this.#shown.get(this.chosen.id)?.element;
    this.list.querySelector('[aria-selected]')?.removeAttribute('aria-selected');
    element?.setAttribute('aria-selected', 'true');
    this.list.setAttribute('aria-activedescendant', element?.id ?? '');
    this.root.classList.toggle('has-choice', !!this.chosen);
    return element;
  }

  /** @param {Row | undefined} row */
  choose(row) {
    const isNew = row?.id !== this.chosen?.id;
    this.chosen = row;
    this.#mark()?.scrollIntoView({ block: 'nearest' });
    if (!isNew) return;
    fill(this.detail);
    this.pane.scrollTop = 0;
    if (row) this.#options.onChoice(row);
  }

  /**
   * Chooses it, and on a narrow screen puts its details in the list's place.
   * @param {Row} row
   */
  open(row) {
    this.choose(row);
    this.root.classList.add('opened');
    if (!this.scroller.checkVisibility()) this.pane.focus();
  }

  /** @param {number} by */
  step(by) {
    const ids = [...this.#shown.keys()];
    const at = this.chosen ? ids.indexOf(this.chosen.id) : -1;
    const wanted = at < 0 && by !== Infinity ? 0 : Math.max(0, Math.min(ids.length - 1, at + by));
    this.choose(this.#shown.get(ids[wanted])?.row);
    this.focus();
  }

  focus() {
    (this.scroller.checkVisibility() ? this.list : this.pane).focus({ preventScroll: true });
  }

  /** From the details to the list, and from there to no choice. */
  back() {
    if (document.activeElement === this.list) this.choose(undefined);
    this.root.classList.remove('opened');
    this.focus();
  }

  close() {
    this.choose(undefined);
    this.back();
  }

  /**
   * Replaces the details, and keeps the keyboard's place in them.
   * @param {...Child} children
   */
  describe(...children) {
    const active = this.detail.contains(document.activeElement) && document.activeElement;
    fill(this.detail, ...children);
    if (!active) return;
    const twin = [...this.detail.querySelectorAll('button')].find((each) => each.textContent === active.textContent);
    (twin ?? this.pane).focus({ preventScroll: true });
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const by = { ArrowDown: 1, ArrowUp: -1, PageDown: 15, PageUp: -15, Home: -Infinity, End: Infinity }[event.key];
    if (by) {
      this.step(by);
    } else if (event.key === 'Enter' && this.chosen) {
      this.open(this.chosen);
      this.pane.focus();
    } else {
      return;
    }
    event.preventDefault();
  }
}
