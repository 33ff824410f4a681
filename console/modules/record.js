// One record of the log, as a row and in full.

import { button, cause, el, fill } from './dom.js';
import { clock, destination, duration, fileName, plain, size } from './format.js';
import { actions } from './line.js';
import { badge, chain, facts, heading, section } from './parts.js';

/** @import { LogRecord } from './types.js' */

const ROW_TEXT_LIMIT = 300;

export const COLUMNS = ['Time', 'Decision', 'Sandbox', 'Program', 'Request', 'Status'];

/** @param {LogRecord} record */
const timeOf = (record) => Date.parse(record.time) / 1000;

/** @param {LogRecord} record */
function callOf({ tool, rpc_method, operation_type, operation_name }) {
  return [tool ?? rpc_method, operation_type, operation_name].filter(Boolean).join(' ');
}

/**
 * @param {LogRecord} record
 * @param {number} [limit]
 */
function request(record, limit = Infinity) {
  const place = destination({ host: record.host ?? record.address, port: record.port });
  return [
    el('b', '', record.method ?? `${record.layer ?? ''}`.toUpperCase()),
    ' ',
    place || (limit < Infinity && `${record.reason ?? ''}`.slice(0, limit)),
    el('span', 'dim', `${record.path ?? ''}`.slice(0, limit)),
    ' ',
    el('b', 'call', callOf(record).slice(0, limit)),
  ];
}

/** @param {LogRecord} record */
const marks = (record) => [record.finding && badge('finding'), record.error && badge('failed')];

/** @param {LogRecord} record */
export function recordRow(record) {
  const time = clock(timeOf(record));
  return [
    el('span', time.includes(' ') ? 'dim dated' : 'dim', time),
    el('span', '', badge(record.decision)),
    el('span', '', record.sandbox),
    el('span', '', fileName(record.script ?? record.binary)),
    el('span', 'mono', ...marks(record), ...request(record, ROW_TEXT_LIMIT)),
    el('span', 'dim', record.phase === 'open' ? 'open' : record.status),
  ];
}

/**
 * It fills itself once the answer has come.
 * @param {string} id
 */
function lineage(id) {
  const box = el('div', '');
  actions.ask('why', { id }).then(
    (found) => fill(box, chain(found)),
    (error) => fill(box, section('Why it happened', el('p', 'dim', cause(error)))),
  );
  return box;
}

/**
 * @param {LogRecord} record
 * @param {(term: string) => void} narrow Adds a term to the search.
 * @param {HTMLElement} links
 */
export function recordInFull(record, narrow, links) {
  /**
   * @param {string} name
   * @param {string | undefined} value
   */
  const filter = (name, value) =>
    value &&
    Object.assign(
      button(value, () => narrow(`${name}:${/\s/.test(value) ? `"${value}"` : value}`), 'link'),
      { title: `Show only this ${name}` },
    );
  const { bytes_sent: sent = 0, bytes_received: received = 0 } = record;
  return [
    heading([badge(record.decision), ...marks(record), el('span', 'dim', clock(timeOf(record)))], ...request(record)),
    record.reason && el('p', 'note bad', record.reason),
    record.error && el('p', 'note warn', record.error),
    links,
    facts([
      ['Sandbox', filter('sandbox', record.sandbox)],
      ['Program', filter('program', record.binary)],
      ['Script', record.script],
      ['Distrusted', plain(record.distrust)],
      ['Host', filter('host', record.host)],
      ['Address', record.address],
      ['Policy entry', plain(record.policy)],
      ['Code', filter('code', record.code)],
      ['Credentials', `${record.credentials ?? ''}`],
      ['Status', record.status],
      ['Took', record.duration_ms !== undefined && duration(record.duration_ms)],
      ['Bytes', sent + received > 0 && `${size(sent)} sent, ${size(received)} received`],
      ['Id', record.id],
    ]),
    record.lineage && lineage(record.lineage),
    el('details', '', el('summary', '', 'The whole record'), el('pre', '', JSON.stringify(record, null, 2))),
  ];
}
