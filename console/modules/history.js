// What reviewers have decided, and the way to take it back.

import { button, cause, el, toast } from './dom.js';
import { ago, clock, now } from './format.js';
import { SCOPES } from './item.js';
import { actions } from './line.js';
import { badge, card, diff, empty, facts, heading, section } from './parts.js';
import { Split } from './split.js';

/** @import { Shell, Verdict } from './types.js' */

/**
 * Nothing, for what cannot be taken back.
 * @param {Verdict} verdict
 * @param {Shell} shell
 */
export function undoButton(verdict, shell) {
  return (
    verdict.action !== 'undo' &&
    verdict.scope !== 'once' &&
    !verdict.undone &&
    button(
      'Undo',
      async () => {
        await actions.ask('undo', { id: verdict.id });
        toast('good', `Undone: ${verdict.summary ?? verdict.subject}`);
        await shell.refresh();
      },
      '',
      'u',
    )
  );
}

/** @param {Verdict} verdict */
const author = ({ automatic, user, uid }) => (automatic ? `Automatic: ${automatic}` : (user ?? `uid ${uid}`));

/** @param {Verdict} verdict */
const marks = ({ action, undone, expires }) => [
  badge(action),
  !!undone && badge('undone'),
  !!expires && expires < now() && badge('expired'),
];

export class History {
  title = 'History';
  #shell;
  #described = '';

  /** @type {Split<Verdict>} */
  split = new Split({
    label: 'Decisions of reviewers',
    className: 'cards',
    draw: (verdict) =>
      card(
        [el('span', 'mono', verdict.summary), ...marks(verdict)],
        [
          el('span', '', [verdict.host, author(verdict)].filter(Boolean).join(' · ')),
          el('span', '', ago(verdict.time)),
        ],
      ),
    look: (verdict) => JSON.stringify(verdict) + ago(verdict.time),
    onChoice: (verdict) => this.#describe(verdict),
  });

  root = el('section', 'view', this.split.root);

  /** @param {Shell} shell */
  constructor(shell) {
    this.#shell = shell;
  }

  update() {
    if (!this.root.hidden) this.#load();
    return 0;
  }

  async enter() {
    this.split.choose((await this.#load())[0]);
  }

  async #load() {
    let vacancy = empty(
      'Nothing has been decided',
      'Approvals, rejections and mutes are kept here, and can be undone.',
    );
    /** @type {Verdict[]} */
    const verdicts = await actions.ask('history').catch((error) => {
      vacancy = empty('The history cannot be shown', cause(error));
      return [];
    });
    this.split.show(verdicts, vacancy);
    const chosen = verdicts.find(({ id }) => id === this.split.chosen?.id);
    if (chosen && JSON.stringify(chosen) !== this.#described) this.#describe(chosen);
    return verdicts;
  }

  /** @param {Verdict} verdict */
  #describe(verdict) {
    const undo = undoButton(verdict, this.#shell);
    this.#described = JSON.stringify(verdict);
    this.split.describe(
      heading([...marks(verdict), el('span', 'dim', verdict.host)], verdict.summary),
      facts([
        ['By', author(verdict)],
        ['When', clock(verdict.time)],
        ['Program', verdict.binary],
        ['Scope', SCOPES[verdict.scope ?? '']],
        ['File', verdict.file],
        ['Expires', !!verdict.expires && clock(verdict.expires)],
        ['Reason', verdict.reason],
        ['Id', verdict.id],
      ]),
      verdict.diff && section('The change', diff(verdict.diff)),
      undo && el('div', 'actions', undo),
    );
  }
}
