// Pieces that several views show.

import { el } from './dom.js';
import { counted, fileName } from './format.js';

/** @import { Child } from './dom.js' */
/** @import { Lineage } from './types.js' */

/** @type {Record<string, string>} */
const MOODS = {
  allow: 'good',
  approve: 'good',
  running: 'good',
  deny: 'bad',
  reject: 'bad',
  stopping: 'bad',
  finding: 'alarm',
  quarantined: 'alarm',
  escalated: 'bad',
  audit: 'warn',
  failed: 'warn',
  hold: 'wait',
  frozen: 'wait',
  proposal: 'wait',
};

/**
 * @param {string} word
 * @param {string} [mood]
 */
export function badge(word, mood = Object.hasOwn(MOODS, word) ? MOODS[word] : '') {
  return el('span', `badge ${mood}`, word);
}

/**
 * Rows without a value are left out.
 * @param {[string, Child][]} rows
 */
export function facts(rows) {
  const kept = rows.filter(([, value]) => value || value === 0);
  return el('dl', 'facts', ...kept.flatMap(([name, value]) => [el('dt', '', name), el('dd', '', value)]));
}

/**
 * @param {string} title
 * @param {...Child} children
 */
export function section(title, ...children) {
  return el('section', '', el('h3', '', title), ...children);
}

/**
 * @param {string} title
 * @param {...Child} text
 */
export function empty(title, ...text) {
  return el('div', 'empty', el('h2', '', title), el('p', '', ...text));
}

/**
 * @param {Child[]} badges
 * @param {...Child} title
 */
export function heading(badges, ...title) {
  return el('header', 'heading', el('div', 'badges', ...badges), el('h2', 'mono', ...title));
}

/**
 * The two lines of a row in a narrow list.
 * @param {Child[]} first
 * @param {Child[]} second
 */
export function card(first, second) {
  return [el('div', 'line', ...first), el('div', 'line dim', ...second)];
}

/** @param {string} text A unified diff. */
export function diff(text) {
  /** @param {string} line */
  const kind = (line) => (/^(\+\+\+ |--- |@@)/.test(line) ? 'dim' : ({ '+': 'added', '-': 'removed' }[line[0]] ?? ''));
  return el(
    'pre',
    'diff',
    ...text
      .replace(/\n$/, '')
      .split('\n')
      .map((line) => el('span', kind(line), `${line}\n`)),
  );
}

/**
 * From the user's prompt, through the model's call, down to the program that connected.
 * @param {Lineage} lineage
 */
export function chain({ match, call = {}, programs = [] }) {
  /**
   * @param {string} label
   * @param {string | undefined} text
   * @param {string} [className]
   */
  const step = (label, text, className = 'mono') =>
    text && el('li', '', el('span', 'dim', label), el('span', className, text));
  return section(
    'Why it happened',
    el(
      'ol',
      'chain',
      step('The prompt, as the agent sent it', call.prompt, ''),
      step('The model said', call.text, ''),
      step('It meant to', call.intent, ''),
      step(`It called ${call.tool ?? 'a tool'}`, call.command),
      ...programs.flatMap((program) => [
        !!program.omitted && el('li', 'dim', `${counted(program.omitted, 'program')} left out`),
        step(`${fileName(program.path)}, pid ${program.pid}`, program.command || program.path),
      ]),
    ),
    match === 'approximate' && el('p', 'dim', 'The tie to this call is approximate.'),
    match === 'untraced' && el('p', 'dim', 'No call of a model is tied to this program.'),
  );
}
