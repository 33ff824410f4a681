// GraphQL over GET, POST and both WebSocket subprotocols. It reports each root field that it resolves.
const https = require('https');
const { json } = require('stream/consumers');
const { buildSchema, execute, graphql, subscribe } = require('graphql');
const { useServer } = require('graphql-ws/use/ws');
const { SubscriptionServer } = require('subscriptions-transport-ws');
const { WebSocketServer } = require('ws');
const { listen, report, tls } = require('./listen.cjs');

const schema = buildSchema(`
  type Query { viewer: String, secrets: String }
  type Mutation { star: String, drop: String }
  type Subscription { ticks: Int, leaks: Int }
`);

async function* count(field) {
  for (const number of [1, 2, 3]) yield { [field]: number };
}

function resolve(_arguments, _context, { fieldName, operation }) {
  report(fieldName);
  return operation.operation === 'subscription' ? count(fieldName) : 'done';
}

const rootValue = Object.fromEntries(['viewer', 'secrets', 'star', 'drop', 'ticks', 'leaks'].map((f) => [f, resolve]));
const persisted = { aa11: '{ viewer }', bb22: 'mutation { drop }' };

function run({ query, operationName, extensions, documentId }) {
  const source = query ?? persisted[documentId ?? extensions.persistedQuery.sha256Hash];
  return graphql({ schema, rootValue, source, operationName });
}

const server = https.createServer(tls, async (request, response) => {
  const { searchParams } = new URL(request.url, 'https://graphql.test');
  const body = request.method === 'GET' ? Object.fromEntries(searchParams) : await json(request);
  response.setHeader('Content-Type', 'application/json');
  response.end(JSON.stringify(await (Array.isArray(body) ? Promise.all(body.map(run)) : run(body))));
});

const [newer, older] = [0, 1].map(() => new WebSocketServer({ noServer: true }));
useServer({ schema, roots: { query: rootValue, mutation: rootValue, subscription: rootValue } }, newer);
SubscriptionServer.create({ schema, rootValue, execute, subscribe }, older);
server.on('upgrade', (request, socket, head) => {
  const sockets = request.headers['sec-websocket-protocol'] === 'graphql-ws' ? older : newer;
  sockets.handleUpgrade(request, socket, head, (webSocket) => sockets.emit('connection', webSocket, request));
});
listen(server);
