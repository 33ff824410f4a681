// A relay for TLS that stands at one side of Postern. When a hello names SIDE-reset-N or SIDE-close-N, only
// N bytes go on to Postern, and then a reset or a half-close.
const net = require('net');

exports.cutter = (side, connect) => {
  return net.createServer({ allowHalfOpen: true, noDelay: true }, (near) => near.on('error', () => {}).once('data', (hello) => {
    const [host, how, count] = new RegExp(`${side}-(reset|close)-(\\d+)[-.\\w]*\\.test`).exec(hello.toString('latin1')) ?? [];
    const far = connect(host).setNoDelay().on('error', () => {});
    const [peer, postern] = side === 'client' ? [near, far] : [far, near];
    let left = host ? Number(count) : Infinity;
    peer.on('data', (data) => {
      if (left < 0) return;
      const piece = data.subarray(0, Math.min(left, data.length));
      left -= data.length;
      if (left > 0) return postern.write(piece);
      left = -1;
      postern.write(piece, (error) => error || (how === 'reset' ? postern.resetAndDestroy() : postern.end()));
    });
    peer.on('end', () => left < 0 || postern.end()).on('error', () => postern.destroy());
    postern.on('close', () => peer.destroySoon()).pipe(peer);
    near.emit('data', hello);
  }));
};
