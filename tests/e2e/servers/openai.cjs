// A model that asks for $COMMAND to be run and then repeats its output, over a WebSocket.
const fs = require('fs');
const https = require('https');
const { WebSocketServer } = require('ws');

const { ADDRESS, PORT, CERT, KEY, COMMAND, SECOND_COMMAND, TEXT } = process.env;

function events(prompt) {
  const usage = { input_tokens: 1, output_tokens: 1, total_tokens: 2 };
  const result = prompt.input.find((item) => item.type === 'function_call_output');
  const say = (text) => ({ type: 'message', role: 'assistant', content: [{ type: 'output_text', text }] });
  const call = (cmd, index) => (
    { type: 'function_call', name: 'exec_command', call_id: `call_${index + 1}`, arguments: JSON.stringify({ cmd }) });
  const items = result
    ? [say(`It said: ${result.output}`)]
    : [...(TEXT ? [say(TEXT)] : []), ...[COMMAND, SECOND_COMMAND].filter(Boolean).map(call)];
  return [
    { type: 'response.created', response: { id: 'response_1' } },
    ...(prompt.generate === false ? [] : items.map((item) => ({ type: 'response.output_item.done', item }))),
    { type: 'response.completed', response: { id: 'response_1', usage } },
  ];
}

function report({ method, url, headers }) {
  console.log(JSON.stringify({ method, url, authorization: headers.authorization, upgrade: headers.upgrade }));
}

const server = https.createServer({ cert: fs.readFileSync(CERT), key: fs.readFileSync(KEY) }, (request, response) => {
  report(request);
  response.writeHead(404).end();
});
new WebSocketServer({ server, perMessageDeflate: true }).on('connection', (socket, request) => {
  report(request);
  socket.on('error', () => {});
  socket.on('message', (text) => events(JSON.parse(text)).forEach((event) => socket.send(JSON.stringify(event))));
});
server.listen(PORT, ADDRESS, () => console.log('ready'));
