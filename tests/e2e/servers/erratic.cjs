// Does what each path asks, over the one version that $VERSION names: /ID/SIZE/CONDUCT/FRAMING.
// It reports each path, and any request body that ended cleanly but is not what its sender promised.
const http2 = require('http2');
const https = require('https');
const { setTimeout: sleep } = require('timers/promises');
const { gzipSync } = require('zlib');
const { listen, report, tls } = require('./listen.cjs');

const sockets = new Map();

async function read(request, conduct) {
  let size = 0;
  for await (const piece of request) {
    size += piece.length;
    if (conduct === 'slow') await sleep(1);
  }
  if (!request.stream?.rstCode && size !== Number(request.headers['x-size'])) report({ fault: request.url, size });
}

async function answer(request, response) {
  const [, id, size, conduct, framing] = request.url.split('/');
  const socket = sockets.get(request.socket.remotePort);
  if (conduct === 'mute') return socket.destroy();
  if (conduct === 'refuse' && request.stream) return request.stream.close(http2.constants.NGHTTP2_REFUSED_STREAM);
  if (conduct === 'early') request.resume();
  else await read(request, conduct);

  const text = Buffer.alloc(Number(size), `${id},`);
  const body = framing === 'gzip' ? gzipSync(text) : text;
  const half = body.length >> 1;
  if (framing === 'gzip') response.setHeader('content-encoding', 'gzip');
  if (framing === 'sized') response.setHeader('content-length', body.length);
  response.write(body.subarray(0, half));
  if (['slow', 'reset', 'close', 'abort'].includes(conduct)) await sleep(id % 5);
  if (conduct === 'reset') return socket.resetAndDestroy();
  if (conduct === 'close') return socket.destroy();
  if (conduct === 'abort') return (request.stream ?? request.socket).destroy(Error());
  if (conduct === 'last' && request.stream) request.stream.session?.close();
  else if (conduct === 'last') response.on('finish', () => socket?.end());
  return response.end(body.subarray(half));
}

function serve(request, response) {
  report({ path: request.url });
  if (request.url === '/hang-up') return sockets.forEach((socket) => socket.destroy());
  request.stream?.on('error', () => {});
  return answer(request, response).catch(() => {});
}

const server = process.env.VERSION === '2'
  ? http2.createSecureServer({ ...tls, maxSessionMemory: 500, settings: { maxConcurrentStreams: 4 } }, serve)
  : https.createServer(tls, serve);
listen(server.on('connection', (socket) => {
  const port = socket.remotePort;
  sockets.set(port, socket.on('error', () => {}).on('close', () => sockets.delete(port)));
}));
