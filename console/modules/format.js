// Numbers and times as people read them. Times are seconds since 1970.

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const DAY = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });
const NUMBER = new Intl.NumberFormat();

export const now = () => Date.now() / 1000;

/** @param {number} value */
export const count = (value) => NUMBER.format(value);

/**
 * @param {number} value
 * @param {string} noun
 */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

/**
 * The time of day, after the date if that is not today's.
 * @param {number} time
 */
export function clock(time) {
  const date = new Date(time * 1000);
  if (Number.isNaN(date.getTime())) return '';
  return (date.toDateString() === new Date().toDateString() ? '' : `${DAY.format(date)} `) + CLOCK.format(date);
}

/** @param {number} seconds */
export function span(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  if (whole < 120) return `${whole} s`;
  if (whole < 7200) return `${Math.round(whole / 60)} min`;
  return whole < 172_800 ? `${Math.round(whole / 3600)} h` : `${Math.round(whole / 86_400)} days`;
}

/** @param {number} time */
export const ago = (time) => (now() - time < 5 ? 'just now' : `${span(now() - time)} ago`);

/** @param {number} milliseconds */
export const duration = (milliseconds) =>
  milliseconds < 1000 ? `${Number(milliseconds).toFixed(milliseconds < 10 ? 1 : 0)} ms` : span(milliseconds / 1000);

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

/** @param {unknown} path */
export const fileName = (path) => `${path ?? ''}`.replace(/^.*\//s, '');

/** @param {unknown} value */
export const plain = (value) => (typeof value === 'string' ? value : JSON.stringify(value));

/** @param {{ host?: string, port?: number }} place */
export function destination({ host = '', port }) {
  if (!port || port === 443) return `${host}`;
  return `${host}`.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}
