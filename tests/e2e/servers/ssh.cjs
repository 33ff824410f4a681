// An SSH server that admits anyone, and answers a command by repeating it.
const fs = require('fs');
const { Server } = require('ssh2');

const { ADDRESS, PORT, HOST_KEY } = process.env;

new Server({ hostKeys: [fs.readFileSync(HOST_KEY)] }, (client) => {
  client.on('error', () => {});
  client.on('authentication', (attempt) => attempt.accept());
  client.on('session', (acceptSession) => acceptSession().on('exec', (accept, _reject, { command }) => {
    const stream = accept();
    stream.exit(0);
    stream.end(`ran ${command}`);
  }));
}).listen(PORT, ADDRESS, () => console.log('ready'));
