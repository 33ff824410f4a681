// Echoes messages, and reports what it sees. /flood also sends large messages without end, and /close closes.
const https = require('https');
const { WebSocketServer } = require('ws');
const { listen, report, tls } = require('./listen.cjs');

const server = https.createServer(tls);
new WebSocketServer({ server, perMessageDeflate: true }).on('connection', (socket, request) => {
  report({ open: request.url, extensions: socket.extensions });
  socket.on('error', () => {});
  socket.on('ping', (data) => report({ ping: String(data) }));
  socket.on('close', (code, reason) => report({ close: code, reason: String(reason) }));
  socket.on('message', (data, binary) => {
    report(data.length > 100 ? { length: data.length } : { [binary ? 'binary' : 'text']: String(data) });
    socket.send(data, { binary });
  });
  const flood = (error) => error || setImmediate(() => socket.send('x'.repeat(3_000_000), flood));
  if (request.url === '/flood') flood();
  if (request.url === '/close') socket.close(4321, 'déjà vu');
  if (request.url === '/greet') socket.send('hello');
});
listen(server);
