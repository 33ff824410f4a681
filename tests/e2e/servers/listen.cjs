// What the servers for Network.node() share.
const fs = require('fs');

const { ADDRESS, PORT, CERT, KEY } = process.env;

exports.tls = { cert: fs.readFileSync(CERT), key: fs.readFileSync(KEY) };
exports.report = (event) => console.log(JSON.stringify(event));
exports.listen = (server) => server.listen(PORT, ADDRESS, () => console.log('ready'));
