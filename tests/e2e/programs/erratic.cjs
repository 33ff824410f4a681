// An unreliable client of servers/erratic.cjs. Arguments: SEED SECONDS HOST...
// Prints the paths that were answered, how many bodies came whole, and whatever must never happen.
const { once } = require('events');
const http2 = require('http2');
const net = require('net');
const { setTimeout: sleep } = require('timers/promises');
const tls = require('tls');
const { gunzipSync } = require('zlib');

const [seed, seconds, ...hosts] = process.argv.slice(2);
const secureContext = tls.createSecureContext();
const outcome = { answered: [], whole: 0, faults: [] };
const ignore = () => {};
let count = 0;

function chooser(state) {
  return (...items) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return items[(state >>> 16) % items.length];
  };
}

function plan(pick) {
  const id = ++count;
  const size = pick(2, 100, 100, 20000, 70000, 700000);
  const conduct = pick(...Array(12).fill('plain'), 'slow', 'early', 'last', 'refuse', 'mute', 'reset', 'close', 'abort',
    'denied', 'denied');
  return { id, size, path: `/${id}/${size}/${conduct}/${pick('sized', 'unsized', 'gzip')}`,
    upload: Buffer.alloc(pick(0, 0, 0, 10, 30000, 400000), 'u'), isSized: pick(true, false) };
}

function check(request, status, coding, body) {
  outcome.answered.push(request.path);
  if (status !== 200) return;
  if ((coding ? gunzipSync(body) : body).equals(Buffer.alloc(request.size, `${request.id},`))) outcome.whole++;
  else outcome.faults.push(`${request.path} ended cleanly with ${body.length} wrong bytes`);
}

function encode(host, { path, upload, isSized }, isLast) {
  const head = `${upload.length ? 'POST' : 'GET'} ${path} HTTP/1.1\r\nHost: ${host}\r\nX-Size: ${upload.length}\r\n`
    + (isLast ? 'Connection: close\r\n' : '');
  if (isSized || !upload.length) return `${head}Content-Length: ${upload.length}\r\n\r\n${upload}`;
  return `${head}Transfer-Encoding: chunked\r\n\r\n${upload.length.toString(16)}\r\n${upload}\r\n0\r\n\r\n`;
}

// Checks the reply at the start of `text` and returns what follows it, or nothing if it is incomplete.
function takeReply(text, request) {
  const head = /^HTTP\/1.1 (\d+) [^]*?\r\n\r\n/.exec(text);
  if (!head) return '';
  const length = /content-length: (\d+)/i.exec(head[0]);
  let rest = text.slice(head[0].length);
  let body = '';
  for (let size = -1; size !== 0 && !(length && body);) {
    const line = length ? [''] : /^[0-9a-f]+\r\n/.exec(rest);
    size = length ? Number(length[1]) : parseInt(line?.[0], 16);
    const end = line?.[0].length + size + (length ? 0 : 2);
    if (!(end <= rest.length)) return '';
    body += rest.substr(line[0].length, size);
    rest = rest.slice(end);
  }
  check(request, Number(head[1]), /content-encoding/i.test(head[0]), Buffer.from(body, 'latin1'));
  return rest;
}

async function pipeline(stream, host, requests, pick) {
  const text = requests.map((request) => encode(host, request, request === requests.at(-1))).join('');
  const ending = pick('wait', 'wait', 'wait', 'half-close', 'unfinished');
  const pieces = [];
  stream.on('data', (piece) => pieces.push(piece));
  stream.write(ending === 'unfinished' ? text.slice(0, text.length >> 1) : text);
  if (ending !== 'wait') stream.end();
  await new Promise((resolve) => { stream.on('close', resolve); });
  requests.reduce(takeReply, Buffer.concat(pieces).toString('latin1'));
}

function exchange(session, request, pick) {
  const { path, upload, isSized } = request;
  const stream = session.request({ ':path': path, ':method': upload.length ? 'POST' : 'GET', 'x-size': upload.length,
    ...(isSized && { 'content-length': upload.length }) });
  const pieces = [];
  let head;
  let hasEnded;
  stream.on('error', ignore).on('response', (fields) => { head = fields; }).on('data', (piece) => pieces.push(piece));
  stream.on('end', () => { hasEnded = !stream.rstCode && !session.destroyed; });
  if (upload.length) stream.end(upload);
  if (!pick(0, 1, 1, 1, 1, 1)) sleep(pick(0, 2, 10)).then(() => stream.destroy(Error()));
  if (!pick(0, 1, 1, 1)) sleep(20, stream.pause()).then(() => stream.resume());
  return new Promise((resolve) => { stream.on('close', resolve); }).then(() => {
    if (!head || !hasEnded || stream.rstCode) return;
    check(request, head[':status'], head['content-encoding'], Buffer.concat(pieces));
  });
}

async function multiplex(stream, host, requests, pick) {
  const session = http2.connect(`https://${host}`, { createConnection: () => stream }).on('error', ignore);
  await Promise.all(requests.map((request) => exchange(session, request, pick)));
  session.destroy();
}

async function converse(pick) {
  const host = pick(...hosts);
  const protocol = pick('h2', 'http/1.1');
  const requests = Array.from({ length: pick(1, 2, 4, 8) }, () => plan(pick));
  const socket = net.connect({ host, port: 443, allowHalfOpen: false }).on('error', ignore);
  await once(socket, 'connect');
  const stream = tls.connect({ socket, servername: host, secureContext, ALPNProtocols: [protocol] });
  await once(stream.on('error', ignore), 'secureConnect');
  const leave = pick(ignore, ignore, ignore, ignore, () => stream.destroy(), () => socket.resetAndDestroy());
  const timers = [setTimeout(() => stream.writableEnded || leave(), pick(0, 2, 10, 40)), setTimeout(() => {
    outcome.faults.push(`${protocol} to ${host} hangs: ${requests.map(({ path }) => path)}`);
    stream.destroy();
  }, 20000)];
  await (protocol === 'h2' ? multiplex : pipeline)(stream, host, requests, pick);
  timers.forEach(clearTimeout);
  stream.destroy();
}

const until = Date.now() + 1000 * seconds;
Promise.all(Array.from({ length: 8 }, async (_, index) => {
  const pick = chooser(100 * seed + index);
  while (Date.now() < until) await converse(pick);
})).then(() => process.stdout.write(JSON.stringify(outcome), process.exit));
