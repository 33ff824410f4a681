// A suggestion or a hold in full, with the means to decide it.

import { button, el, fill, select } from './dom.js';
import { clock, count, destination, now, plain, span } from './format.js';
import { badge, chain, diff, facts, heading, section } from './parts.js';

/** @import { Choice, Item, Sample, Shell } from './types.js' */

/** @type {Record<string, string>} */
export const SCOPES = { once: 'This request only', sandbox: 'This sandbox', policy: 'The policy file' };
/** @type {Record<string, string>} */
const CAUSES = { rule: 'A rule says to ask', unlisted: 'No rule lists it', ceiling: 'It is above the ceiling' };
/** @type {Record<string, string>} */
const TIMEOUTS = { deny: 'denied', allow: 'allowed', escalate: 'escalated' };

/** @param {Item} item */
export function countdown({ deadline = 0, on_timeout = 'deny', escalated }) {
  return `${TIMEOUTS[escalated ? 'deny' : on_timeout]} in ${span(deadline - now())}`;
}

/**
 * @param {Sample} sample
 * @param {Shell} shell
 */
function sampleRow(sample, shell) {
  return el(
    'li',
    '',
    el(
      'div',
      'line',
      el('span', 'mono', sample.request),
      Object.assign(
        button(clock(sample.time), () => shell.go('decisions', `id:${sample.id}`), 'link'),
        { title: 'Show this decision' },
      ),
    ),
    sample.reason && el('div', 'dim', sample.reason),
    ...Object.entries({ Query: sample.query, Arguments: sample.arguments, Body: sample.body }).map(
      ([name, value]) => !!value && el('pre', '', el('span', 'dim', `${name}: `), plain(value)),
    ),
  );
}

/** @param {Item} item */
function risks({ risks: found = [] }) {
  return section(
    'Risks',
    found.length
      ? el('ul', 'note warn', ...found.map(({ text }) => el('li', '', text)))
      : el('p', 'dim', 'None was found.'),
  );
}

/**
 * @param {string} id
 * @param {Choice[]} choices
 * @param {Choice | undefined} first
 * @param {(choice: Choice) => void} onPick
 */
function scopes(id, choices, first, onPick) {
  return el(
    'div',
    { className: 'scopes', role: 'radiogroup', ariaLabel: 'Scope' },
    ...choices.map((choice) =>
      el(
        'label',
        '',
        el('input', {
          type: 'radio',
          name: `scope-${id}`,
          checked: choice === first,
          disabled: !choice.token,
          onchange: () => onPick(choice),
        }),
        SCOPES[choice.scope] ?? choice.scope,
        choice.obstacle && el('span', 'dim', `(${choice.obstacle})`),
      ),
    ),
  );
}

/**
 * The approval carries the token of the very diff that is on the screen.
 * @param {Item} item
 * @param {(call: string, fields: object) => Promise<void>} decide
 */
function controls({ id, kind, choices = [] }, decide) {
  let choice = choices.find(({ token }) => token);
  const change = el('div', '');
  const expiry = select('Expiry', [
    [0, 'No expiry'],
    [900, 'For 15 minutes'],
    [3600, 'For 1 hour'],
    [28_800, 'For 8 hours'],
    [86_400, 'For 1 day'],
    [604_800, 'For 7 days'],
  ]);
  const reason = el('input', { ariaLabel: 'Reason', placeholder: 'Why not? The agent can read this', maxLength: 500 });
  const approve = button(
    'Approve',
    () =>
      decide('approve', {
        scope: choice?.scope,
        token: choice?.token,
        seconds: expiry.disabled ? 0 : Number(expiry.value),
      }),
    'primary',
    'a',
  );
  /** @param {Choice | undefined} picked */
  const pick = (picked) => {
    choice = picked;
    approve.disabled = !picked;
    expiry.disabled = !picked?.diff;
    fill(change, picked && (picked.diff ? diff(picked.diff) : el('p', 'dim', 'The policy stays as it is.')));
  };
  pick(choice);
  return [
    section('What an approval changes', scopes(id, choices, choice, pick), change),
    el(
      'div',
      'actions',
      approve,
      expiry,
      reason,
      button('Reject', () => decide('reject', { reason: reason.value }), 'danger', 'r'),
      kind !== 'hold' &&
        Object.assign(
          button('Mute', () => decide('mute', { reason: reason.value }), '', 'm'),
          { title: 'Reject it, and never suggest it again' },
        ),
    ),
  ];
}

/**
 * @param {Item} item
 * @param {Shell} shell
 * @param {(call: string, fields: object) => Promise<void>} decide
 */
export function itemInFull(item, shell, decide) {
  const isHold = item.kind === 'hold';
  const [change, buttons] = item.status === 'pending' ? controls(item, decide) : [];
  return [
    heading(
      [badge(item.kind), item.escalated && badge('escalated'), el('span', 'dim', destination(item))],
      item.summary,
    ),
    item.intent && el('p', 'note', el('b', '', 'The agent claims: '), item.intent),
    facts([
      ['Program', item.binary],
      ['Sandbox', item.sandboxes?.map(({ name, running }) => (running ? name : `${name} (ended)`)).join(', ')],
      ['Held because', isHold && CAUSES[item.cause ?? '']],
      ['Waits until', isHold && clock(item.deadline ?? 0)],
      [
        'Denied',
        item.kind === 'suggestion' &&
          (item.count > 1 ? `${count(item.count)} times since ${clock(item.first)}` : `Once, at ${clock(item.last)}`),
      ],
    ]),
    risks(item),
    !isHold && change,
    !!item.samples?.length &&
      section(
        isHold ? 'The request' : 'Samples',
        el('ul', 'samples', ...item.samples.map((sample) => sampleRow(sample, shell))),
      ),
    isHold && change,
    item.why && chain(item.why),
    buttons,
  ];
}
