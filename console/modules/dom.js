// Builds the page. Every string becomes a text node, so nothing from a workload can be markup.

/** @typedef {Node | string | number | false | null | undefined} Child */

const UNSEEN = /[^\P{Cc}\n\t]|[\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

/**
 * Spells out what is invisible or turns text around, with which a workload could disguise a request.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(UNSEEN, (letter) => `\\u{${letter.codePointAt(0)?.toString(16)}}`);
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flatMap((child) =>
    child || child === 0 ? [child instanceof Node ? child : visible(`${child}`)] : [],
  );
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties A string is the class.
 * @param {...Child} children
 */
export function el(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === 'string' ? { className: properties } : properties);
  element.append(...nodes(children));
  return element;
}

/**
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...nodes(children));
}

/**
 * Leaves text alone that is already there, so that a selection survives and a screen reader stays quiet.
 * @param {Element} element
 * @param {string} text
 */
export function say(element, text) {
  if (element.textContent !== visible(text)) fill(element, text);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * While its work lasts it ignores presses but keeps the focus. A failure is shown.
 * @param {string} label
 * @param {() => unknown} work
 * @param {string} [className]
 * @param {string} [key] The letter that goes to it.
 */
export function button(label, work, className = '', key = '') {
  const element = el('button', { className, type: 'button' }, label);
  if (key) element.ariaKeyShortcuts = key;
  element.onclick = async (event) => {
    // The second click of a pair would land on whatever the first has put here.
    if (element.ariaBusy || event.detail > 1) return;
    element.ariaBusy = 'true';
    try {
      await work();
    } catch (error) {
      toast('bad', cause(error));
    }
    element.ariaBusy = null;
  };
  return element;
}

/**
 * @param {string} label
 * @param {[string | number, string][]} choices Values, and how they read.
 */
export function select(label, choices) {
  return el(
    'select',
    { ariaLabel: label },
    ...choices.map(([value, text]) => el('option', { value: `${value}` }, text)),
  );
}

/** @param {unknown} error */
export function cause(error) {
  return error instanceof Error ? error.message : `${error}`;
}

let toastTimer = 0;

/**
 * @param {'good' | 'bad'} mood
 * @param {...Child} children
 */
export function toast(mood, ...children) {
  const box = byId('toast');
  fill(box, el('div', mood, ...children));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(box), 10_000);
}
