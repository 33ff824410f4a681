// The frame around the views: tabs, keys, the theme, and the state of the connection.

import { Decisions } from './decisions.js';
import { byId, cause, el, fill, say } from './dom.js';
import { count } from './format.js';
import { History } from './history.js';
import { isRefused, Line, sleep, takeToken } from './line.js';
import { Queue } from './queue.js';
import { Sandboxes } from './sandboxes.js';

/** @import { Overview, Shell, View } from './types.js' */

takeToken();

const polling = new Line();
/** @type {Promise<void> | undefined} */
let nextRefresh;
let lastRefresh = Promise.resolve();

/** @type {Shell} */
const shell = { go, refresh };
/** @type {[string, View][]} */
const named = [
  ['decisions', new Decisions(shell)],
  ['review', new Queue(shell, false)],
  ['holds', new Queue(shell, true)],
  ['sandboxes', new Sandboxes(shell)],
  ['history', new History(shell)],
];
const tabs = named.map(([name, view]) => {
  const badge = el('span', `count ${name}`);
  return { name, view, badge, link: el('a', { href: `#${name}` }, view.title, badge) };
});
let current = tabs[0];

/**
 * @param {string} name
 * @param {string} [text] What the view should go to.
 */
function go(name, text) {
  current = tabs.find((tab) => tab.name === name) ?? tabs[0];
  if (name && location.hash !== `#${current.name}`) history.pushState(null, '', `#${current.name}`);
  for (const tab of tabs) {
    tab.view.root.hidden = tab !== current;
    tab.link.ariaCurrent = tab === current ? 'page' : null;
  }
  if (text === undefined) current.view.enter?.();
  else current.view.find?.(text);
  current.view.split.focus();
}

/**
 * @param {'Live' | 'Disconnected' | 'Locked'} state
 * @param {string} banner
 */
function showState(state, banner) {
  say(byId('connection'), state);
  say(byId('banner'), banner);
  document.body.dataset.state = state;
  byId('banner').hidden = !banner;
  byId('locked').hidden = state !== 'Locked';
  byId('views').hidden = byId('tabs').hidden = state === 'Locked';
}

async function loadOverview() {
  try {
    /** @type {Overview} */
    const overview = await polling.ask('overview');
    showState('Live', [...new Set(overview.problems)].join('; '));
    for (const { view, badge } of tabs) {
      const number = view.update(overview);
      say(badge, number ? count(number) : '');
    }
    document.title = overview.queue.length ? `(${overview.queue.length}) Postern` : 'Postern';
  } catch (error) {
    if (await isRefused()) showState('Locked', '');
    else showState('Disconnected', `${cause(error)} What you see may be out of date. This page keeps trying.`);
  }
}

/** However many ask, one load runs and one waits. */
function refresh() {
  nextRefresh ??= lastRefresh.then(() => {
    nextRefresh = undefined;
    const loaded = loadOverview();
    lastRefresh = loaded.then(() => sleep(200));
    return loaded;
  });
  return nextRefresh;
}

/**
 * Goes to the control that has this key. Only the pause is pressed too, as it changes nothing but the page.
 * @param {string} key
 */
function goToControl(key) {
  const selector = `[aria-keyshortcuts="${CSS.escape(key)}"]`;
  const control = current.view.root.querySelector(selector) ?? byId('toast').querySelector(selector);
  if (!(control instanceof HTMLElement)) return false;
  if (control.ariaPressed) control.click();
  else control.focus();
  return true;
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { key, target } = event;
  const isTyping = target instanceof Element && target.matches('input:not([type=radio]), select');
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
  if (key === 'Escape') current.view.split.back();
  else if (isTyping) return;
  else if (key === 'j' || key === 'k') current.view.split.step(key === 'j' ? 1 : -1);
  else if (key === '?') showKeys();
  else if (tabs[Number(key) - 1]) go(tabs[Number(key) - 1].name);
  else if (!goToControl(key)) return;
  event.preventDefault();
}

function showKeys() {
  /** @type {HTMLDialogElement} */ (byId('keys')).showModal();
}

/** A choice that is the system's own is forgotten, so that the page follows the system again. */
function switchTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const wanted = (document.documentElement.dataset.theme || system) === 'dark' ? 'light' : 'dark';
  document.documentElement.dataset.theme = wanted === system ? '' : wanted;
  localStorage.setItem('theme', document.documentElement.dataset.theme);
}

document.documentElement.dataset.theme = localStorage.getItem('theme') ?? '';
fill(byId('tabs'), ...tabs.map(({ link }) => link));
fill(byId('views'), ...tabs.map(({ view }) => view.root));
byId('theme').onclick = switchTheme;
byId('show-keys').onclick = showKeys;
addEventListener('keydown', onKey);
addEventListener('hashchange', () => (takeToken() ? location.reload() : go(location.hash.slice(1))));
go(location.hash.slice(1));
for (;;) {
  await refresh();
  await sleep(1000);
}
