// The same routes over the one version that $VERSION names, "2" or "1.1". It reports each request's head.
const { once } = require('events');
const http2 = require('http2');
const https = require('https');
const { listen, report, tls } = require('./listen.cjs');

const MEGABYTE = Buffer.alloc(1 << 20, 'x');
let sentMegabytes = 0;
let release;
const released = new Promise((resolve) => { release = resolve; });

async function echo(request, response) {
  response.writeHead(200, { trailer: 'echoed' });
  for await (const piece of request) if (!response.write(piece)) await once(response, 'drain');
  response.addTrailers({ echoed: request.trailers.sum ?? 'nothing' });
  response.end();
}

const routes = {
  '/echo': echo,
  '/held': (request, response) => released.then(() => echo(request, response)),
  '/release': (_request, response) => response.end(release()),
  '/sent': (_request, response) => response.end(String(sentMegabytes)),
  async '/large'(_request, response) {
    for (; sentMegabytes < 200; sentMegabytes++) if (!response.write(MEGABYTE)) await once(response, 'drain');
    response.end();
  },
  '/endless'(_request, response) {
    response.write('start');
    response.on('close', () => report({ path: 'closed' }));
  },
  '/broken': (request, response) => response.write('start', () => (request.stream ?? request.socket).destroy(Error())),
};

function serve(request, response) {
  const { method, url: path, httpVersion: version, headers } = request;
  report({ method, path, version, host: headers[':authority'] ?? headers.host, cookie: headers.cookie });
  request.stream?.on('error', () => {});
  Promise.resolve(routes[path] ? routes[path](request, response) : response.end(`got ${path}`)).catch(() => {});
}

listen(process.env.VERSION === '2'
  ? http2.createSecureServer({ ...tls, maxSessionMemory: 100, settings: { maxConcurrentStreams: 20 } }, serve)
  : https.createServer(tls, serve));
