// Answers with what it was sent, over the one version that $VERSION names, and reports each request and message.
const http2 = require('http2');
const https = require('https');
const net = require('net');
const { gzipSync } = require('zlib');
const { WebSocketServer } = require('ws');
const { cutter } = require('./cutter.cjs');
const { listen, report, tls } = require('./listen.cjs');

const TOOLS = { jsonrpc: '2.0', id: 1, result: { tools: [{ name: 'read' }, { name: 'forbidden' }] } };

async function serve(request, response) {
  const { method, url: path, headers: { authorization = '' } } = request;
  report({ method, path, authorization });
  let body = '';
  for await (const piece of request) body += piece;
  if (body) report({ method, path, body });
  const lists = body.includes('tools/list');
  const reply = JSON.stringify(lists ? TOOLS : { authorization, body });
  response.writeHead(200, {
    'content-type': 'application/json', echo: authorization, trailer: 'echo',
    ...(request.headers['accept-encoding'] && { 'content-encoding': 'gzip' }),
  });
  response.addTrailers({ echo: authorization });
  response.end(request.headers['accept-encoding'] ? gzipSync(reply) : reply);
}

const server = (process.env.VERSION === '2' ? http2.createSecureServer : https.createServer)(
  tls, (request, response) => serve(request, response).catch(() => {}));
server.keepAliveTimeout = 0;
// A line of input ends every connection.
const connections = new Set();
server.on('connection', (connection) => connections.add(connection.on('close', () => connections.delete(connection))));
process.stdin.on('data', () => connections.forEach((connection) => connection.destroy()));
new WebSocketServer({ server }).on('connection', (socket, { url: path }) => {
  report({ method: 'GET', path });
  socket.on('error', () => {}).on('message', (data) => {
    report({ method: 'WEBSOCKET_TEXT', path, body: String(data) });
    socket.send(String(data));
  });
});
server.listen(0, process.env.ADDRESS, () => listen(cutter('server', () => net.connect(
  { host: process.env.ADDRESS, port: server.address().port, allowHalfOpen: true }))));
