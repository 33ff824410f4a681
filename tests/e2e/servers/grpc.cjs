// Each kind of gRPC method, on plain text messages. It reports each call. Without $SECURE it uses no TLS.
const grpc = require('@grpc/grpc-js');
const { report, tls } = require('./listen.cjs');

const handlers = {
  Unary(call, done) {
    const trailers = new grpc.Metadata();
    trailers.set('echo-bin', call.metadata.get('echo-bin')[0] ?? Buffer.alloc(0));
    done(null, call.request.toUpperCase(), trailers);
  },
  Fail: (_call, done) => done({ code: grpc.status.NOT_FOUND, details: 'no such thing' }),
  Delete: (_call, done) => done(null, 'deleted'),
  Upload: async (call, done) => done(null, (await call.toArray()).join('+')),
  Download(call) {
    for (const letter of call.request) call.write(letter);
    call.end();
  },
  Chat(call) {
    call.on('data', (text) => call.write(text.toUpperCase()));
    call.on('end', () => call.end());
  },
  Watch: (call) => call.on('cancelled', () => report('cancelled')).write('start'),
};
const kinds = { Upload: 'clientStream', Download: 'serverStream', Chat: 'bidi', Watch: 'serverStream' };

const server = new grpc.Server();
for (const [name, handler] of Object.entries(handlers)) {
  const reporting = (...call) => {
    report(name);
    handler(...call);
  };
  server.register(`/test.Text/${name}`, reporting, Buffer.from, String, kinds[name] ?? 'unary');
}
const credentials = process.env.SECURE
  ? grpc.ServerCredentials.createSsl(null, [{ private_key: tls.key, cert_chain: tls.cert }])
  : grpc.ServerCredentials.createInsecure();
server.bindAsync(`${process.env.ADDRESS}:${process.env.PORT}`, credentials, () => console.log('ready'));
