// Makes the call that each line of input describes, on a new connection, and prints what came of it.
// $T in a call stands for that variable, and the variable is printed as $T.
const { once } = require('events');
const { readFileSync } = require('fs');
const http2 = require('http2');
const https = require('https');
const net = require('net');
const tls = require('tls');
const WebSocket = require('ws');
const { cutter } = require('../servers/cutter.cjs');

const secureContext = tls.createSecureContext({ ca: [readFileSync(process.env.NODE_EXTRA_CA_CERTS), process.env.CA] });
const relay = cutter('client', (host) => net.connect({ host, port: 443, allowHalfOpen: true }));
const connect = (host, protocol) => () => tls.connect({
  ...(host.startsWith('client-') ? { host: '127.0.0.1', port: relay.address().port } : { host, port: 443 }),
  servername: host, ALPNProtocols: [protocol], secureContext,
});
const failure = (emitter) => new Promise((_resolve, reject) => emitter.on('error', reject));

async function text(stream) {
  let body = '';
  for await (const piece of stream) body += piece;
  return body;
}

const kinds = {
  async http1({ host, method, path, headers, body }) {
    const request = https.request({ host, defaultPort: 443, method, path, headers, createConnection: connect(host, 'http/1.1') });
    const [response] = await Promise.race([once(request.end(body), 'response'), failure(request)]);
    return { status: response.statusCode, body: await text(response), echo: [response.headers.echo, response.trailers.echo] };
  },

  async http2({ host, method, path, headers, body }) {
    const session = http2.connect(`https://${host}`, { createConnection: connect(host, 'h2') }).on('error', () => {});
    const stream = session.request({ ':method': method, ':path': path, ...headers }, { endStream: !body });
    let head = {}, trailers = {};
    stream.on('response', (fields) => { head = fields; }).on('trailers', (fields) => { trailers = fields; });
    try {
      const reply = await text(body ? stream.end(body) : stream);
      if (stream.rstCode || !head[':status']) throw Error('the stream was reset');
      return { status: head[':status'], body: reply, echo: [head.echo, trailers.echo] };
    } finally {
      session.destroy();
    }
  },

  websocket: ({ host, path, headers, body }) => new Promise((resolve, reject) => {
    const socket = new WebSocket(`wss://${host}${path}`, { headers, createConnection: connect(host, 'http/1.1') });
    socket.on('error', reject).on('open', () => socket.send(body));
    socket.on('close', (status) => (status === 1006 ? reject(Error('cut off')) : resolve({ status })));
    socket.on('message', (data) => {
      resolve({ status: 101, body: String(data) });
      socket.terminate();
    });
  }),
};

(async () => {
  await once(relay.listen(0, '127.0.0.1').unref(), 'listening');
  for await (const line of require('readline').createInterface({ input: process.stdin })) {
    const call = JSON.parse(line.replaceAll('$T', process.env.T));
    const outcome = await kinds[call.kind](call).catch((error) => ({ error: error.message }));
    console.log(JSON.stringify(outcome).replaceAll(process.env.T, '$T'));
  }
})();
