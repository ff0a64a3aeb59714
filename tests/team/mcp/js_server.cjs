// The tools of sdk_server.py on the official TypeScript SDK: node js_server.cjs 1|2 stdio|PORT

const { randomUUID } = require("node:crypto");
const http = require("node:http");
const { Readable } = require("node:stream");

const load = require("node:module").createRequire(`${process.cwd()}/`);
const { z } = load("zod");
const [version, where] = process.argv.slice(2);
const old = (path) => load(`@modelcontextprotocol/sdk/server/${path}.js`);
const sdk = version === "1" ? old("mcp") : load("@modelcontextprotocol/server");

const say = (text) => ({ content: [{ type: "text", text }] });
const question = {
  message: "How many replicas?",
  requestedSchema: {
    type: "object",
    properties: { replicas: { type: "integer" } },
    required: ["replicas"],
  },
};

function make() {
  const server = new sdk.McpServer({ name: "cluster", version: "1" });
  const tool = (name, shape, run) =>
    server.registerTool(name, { inputSchema: z.object(shape), annotations: { readOnlyHint: true } }, run);
  tool("apps", { env: z.string() }, async ({ env }, ctx) => {
    const { progressToken } = (ctx.mcpReq ?? ctx)._meta;
    const params = { progressToken, progress: 1, message: "Listing" };
    await (ctx.mcpReq?.notify ?? ctx.sendNotification)({ method: "notifications/progress", params });
    await new Promise((done) => setTimeout(done, 10));
    const structuredContent = { apps: [{ name: "cart", env }] };
    return { ...say(JSON.stringify(structuredContent)), structuredContent };
  });
  tool("search", { query: z.string() }, async ({ query }) => {
    if (query === "fail") throw new Error("no cluster");
    return say(`Found ${query}`);
  });
  tool("scale", {}, async (_, ctx) => {
    const size =
      version === "1"
        ? (await server.server.elicitInput(question)).content
        : sdk.acceptedContent(ctx.mcpReq.inputResponses, "size");
    if (size) return say(`Scaled to ${size.replicas}`);
    return sdk.inputRequired({ inputRequests: { size: sdk.inputRequired.elicit(question) } });
  });
  return server;
}

const sessions = new Map();
async function withSessions(request, response) {
  const id = request.headers["mcp-session-id"];
  if (id && !sessions.has(id)) return response.writeHead(404).end();
  let transport = sessions.get(id);
  if (!transport) {
    transport = new (old("streamableHttp").StreamableHTTPServerTransport)({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (made) => sessions.set(made, transport),
    });
    await make().connect(transport);
  }
  await transport.handleRequest(request, response);
}

const handler = sdk.createMcpHandler?.(make);
async function stateless(request, response) {
  const { method, headers } = request;
  const init = { method, headers, body: Readable.toWeb(request), duplex: "half" };
  const reply = await handler.fetch(new Request("http://127.0.0.1/mcp", init));
  response.writeHead(reply.status, Object.fromEntries(reply.headers));
  for await (const chunk of reply.body ?? []) response.write(chunk);
  response.end();
}

if (where !== "stdio") {
  const server = http.createServer(version === "1" ? withSessions : stateless);
  server.listen(Number(where), "127.0.0.1", () => console.log("listening"));
} else if (version === "1") make().connect(new (old("stdio").StdioServerTransport)());
else load("@modelcontextprotocol/server/stdio").serveStdio(make);
