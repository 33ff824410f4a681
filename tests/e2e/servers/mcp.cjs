// The MCP SDK's server, with sessions. $REPLIES is "json" or "sse"; "legacy" is the transport of 2024-11-05.
globalThis.crypto ??= require('crypto').webcrypto; // The SDK expects it, and Node 18 lacks it.
const { randomUUID } = require('crypto');
const https = require('https');
const { json } = require('stream/consumers');
const { McpServer } = require('@modelcontextprotocol/sdk/server/mcp.js');
const { SSEServerTransport } = require('@modelcontextprotocol/sdk/server/sse.js');
const { StreamableHTTPServerTransport } = require('@modelcontextprotocol/sdk/server/streamableHttp.js');
const { z } = require('zod');
const { listen, report, tls } = require('./listen.cjs');

const text = (said) => ({ content: [{ type: 'text', text: said }] });
const mcp = new McpServer({ name: 'repositories', version: '1' });
const inputSchema = { repo: z.string() };
mcp.registerTool('delete_repo', { inputSchema }, ({ repo }) => text(`deleted ${repo}`));
mcp.registerTool('read_repo', { inputSchema }, ({ repo }) => text(`read ${repo}`));
mcp.registerTool('rename_repo', { inputSchema }, ({ repo }) => text(`renamed ${repo}`));
mcp.registerTool('read_roots', {}, async ({ requestId }) =>
  text((await mcp.server.listRoots({}, { relatedRequestId: requestId })).roots[0].uri));

let transport;

async function serveStreamable(request, response, body) {
  if (!transport) {
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      enableJsonResponse: process.env.REPLIES === 'json',
    });
    await mcp.connect(transport);
  }
  await transport.handleRequest(request, response, body);
}

async function serveLegacy(request, response, body) {
  if (body) return transport.handlePostMessage(request, response, body);
  transport = new SSEServerTransport('/mcp', response);
  return mcp.connect(transport);
}

listen(https.createServer(tls, async (request, response) => {
  const body = request.method === 'POST' ? await json(request) : undefined;
  report({ http: request.method, method: body?.method, params: body?.params });
  await (process.env.REPLIES === 'legacy' ? serveLegacy : serveStreamable)(request, response, body);
}));
