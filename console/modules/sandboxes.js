// Running sandboxes, and the means to freeze or stop them.

import { button, el, fill, toast } from './dom.js';
import { clock, count, counted, fileName, now, span } from './format.js';
import { actions } from './line.js';
import { badge, card, empty, facts, heading, section } from './parts.js';
import { Split } from './split.js';

/** @import { Overview, Sandbox, SentinelEvent, Shell } from './types.js' */

const MOST_EVENTS = 30;
/** Ordinary work gives no event of this weight. */
const GRAVE = 4;

/** @param {Sandbox} sandbox */
const uptime = (sandbox) => `up ${span(now() - sandbox.started)}`;

/** @param {Sandbox} sandbox */
const marks = ({ state, sentinel }) => [
  !!sentinel?.findings && badge(counted(sentinel.findings, 'finding'), 'bad'),
  badge(sentinel?.quarantined ? 'quarantined' : state),
];

/** @param {Sandbox} sandbox */
const stateOf = ({ state, sentinel }) => `${state} ${sentinel?.quarantined} ${sentinel?.findings}`;

/** @param {SentinelEvent} event */
const eventRow = ({ time_us, sign, weight, program, what }) =>
  el(
    'li',
    'line',
    el('span', 'dim', clock(time_us / 1e6)),
    badge(sign, weight >= GRAVE ? 'bad' : ''),
    el('span', 'mono', what),
    el('span', 'dim', fileName(program)),
  );

export class Sandboxes {
  title = 'Sandboxes';
  #shell;
  /** @type {Sandbox[]} */
  #sandboxes = [];
  #facts = el('div', '');
  #events = el('div', '');
  #described = { state: '', facts: '', events: '' };

  /** @type {Split<Sandbox>} */
  split = new Split({
    label: 'Sandboxes',
    className: 'cards',
    draw: (sandbox) =>
      card(
        [el('b', '', sandbox.name), sandbox.denied > 0 && badge(`${count(sandbox.denied)} denied`), ...marks(sandbox)],
        [el('span', 'mono', sandbox.command), el('span', '', uptime(sandbox))],
      ),
    look: (sandbox) => JSON.stringify(sandbox) + uptime(sandbox),
    onChoice: (sandbox) => this.#describe(sandbox),
  });

  root = el('section', 'view', this.split.root);

  /** @param {Shell} shell */
  constructor(shell) {
    this.#shell = shell;
  }

  /** @param {Overview} overview */
  update({ sandboxes }) {
    const wasEmpty = !this.#sandboxes.length;
    this.#sandboxes = sandboxes.toSorted((a, b) => a.started - b.started || a.id.localeCompare(b.id));
    this.split.show(
      this.#sandboxes,
      empty('No sandbox is running', 'Start one with ', el('code', '', 'postern run -- COMMAND'), '.'),
    );
    const chosen = sandboxes.find(({ id }) => id === this.split.chosen?.id);
    if (!chosen) this.split.choose(undefined);
    else if (stateOf(chosen) !== this.#described.state) this.#describe(chosen);
    else this.#showFacts(chosen);
    if (chosen && !this.root.hidden) this.#showEvents(chosen);
    if (wasEmpty) this.enter();
    return sandboxes.length;
  }

  enter() {
    if (!this.split.chosen) this.split.choose(this.#sandboxes[0]);
  }

  /** @param {string} name */
  find(name) {
    const sandbox = this.#sandboxes.find((each) => each.name === name);
    if (sandbox) this.split.open(sandbox);
  }

  /**
   * The gravest come first, so that a flood of denials cannot push them out.
   * @param {Sandbox} sandbox
   */
  async #showEvents({ id }) {
    /** @type {SentinelEvent[]} */
    const all = await actions.ask('events', { id }).then(
      (answer) => answer.sentinel.events,
      () => [],
    );
    const events = all
      .filter(({ weight }) => weight)
      .sort((a, b) => b.weight - a.weight || b.time_us - a.time_us)
      .slice(0, MOST_EVENTS);
    if (id !== this.split.chosen?.id || JSON.stringify(events) === this.#described.events) return;
    this.#described.events = JSON.stringify(events);
    fill(
      this.#events,
      events.length > 0 && section('What the sentinel saw', el('ul', 'samples', ...events.map(eventRow))),
    );
  }

  /** @param {Sandbox} sandbox */
  #showFacts(sandbox) {
    if (JSON.stringify(sandbox) === this.#described.facts) return;
    this.#described.facts = JSON.stringify(sandbox);
    const { policy } = sandbox;
    fill(
      this.#facts,
      facts([
        ['Command', el('span', 'mono', sandbox.command)],
        ['Started', clock(sandbox.started)],
        ['Process', `pid ${sandbox.pid}, uid ${sandbox.uid}`],
        [
          'Labels',
          Object.entries(sandbox.labels ?? {})
            .map((pair) => pair.join('='))
            .join(', '),
        ],
        ['Connections', count(sandbox.connections)],
        ['Denied', count(sandbox.denied)],
        [
          'Policy',
          `Revision ${policy.revision}, ${counted(policy.rules, 'rule')}${policy.ceiling ? ', under a ceiling' : ''}`,
        ],
        ["Sentinel's score", sandbox.sentinel?.score],
        ['Id', sandbox.id],
      ]),
    );
  }

  /**
   * @param {Sandbox} sandbox
   * @param {string} call
   * @param {string} done
   */
  async #steer(sandbox, call, done) {
    await actions.ask(call, { id: sandbox.id });
    toast('good', `${done} ${sandbox.name}`);
    await this.#shell.refresh();
  }

  /**
   * A stop cannot be undone, so it is asked for twice.
   * @param {Sandbox} sandbox
   */
  #askToStop(sandbox) {
    /** @type {HTMLDialogElement} */
    const dialog = el(
      'dialog',
      { ariaLabel: 'Stop the sandbox?', onclose: () => dialog.remove() },
      el('h2', '', `Stop ${sandbox.name}?`),
      el('p', '', 'Its traffic is cut and its processes are ended. Freezing keeps them.'),
      el(
        'div',
        'line',
        button('Cancel', () => dialog.close()),
        button(
          'Stop it',
          () => {
            dialog.close();
            return this.#steer(sandbox, 'stop', 'Stopped');
          },
          'danger',
        ),
      ),
    );
    document.body.append(dialog);
    dialog.showModal();
  }

  /** @param {Sandbox} sandbox */
  #describe(sandbox) {
    this.#described = { state: stateOf(sandbox), facts: '', events: '' };
    fill(this.#events);
    this.#showEvents(sandbox);
    this.#showFacts(sandbox);
    this.split.describe(
      heading(marks(sandbox), sandbox.name),
      this.#facts,
      el(
        'div',
        'actions',
        sandbox.state === 'running'
          ? button('Freeze', () => this.#steer(sandbox, 'freeze', 'Froze'), 'primary', 'f')
          : button('Resume', () => this.#steer(sandbox, 'resume', 'Resumed'), 'primary', 'f'),
        button('Stop', () => this.#askToStop(sandbox), 'danger', 's'),
        button('Show its decisions', () => this.#shell.go('decisions', `sandbox:"${sandbox.name}"`)),
      ),
      this.#events,
    );
  }
}
