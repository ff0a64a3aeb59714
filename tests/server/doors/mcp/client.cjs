// The official TypeScript client: node mcp_client.cjs 1|2 URL. It prints what it saw, as JSON.

const load = require("node:module").createRequire(`${process.cwd()}/`);
const [version, url] = process.argv.slice(2);
const old = (path) => load(`@modelcontextprotocol/sdk/client/${path}.js`);
const { Client, StreamableHTTPClientTransport } =
  version === "1"
    ? { ...old("index"), ...old("streamableHttp") }
    : load("@modelcontextprotocol/client");

async function main() {
  const options = { capabilities: { elicitation: {} }, versionNegotiation: { mode: "auto" } };
  const client = new Client({ name: "test", version: "1" }, options);
  const seen = { progress: [], forms: [] };
  if (version === "2") {
    client.setRequestHandler("elicitation/create", async ({ params }) => {
      seen.forms.push(params.message);
      return { action: "accept", content: { approve: true } };
    });
  }
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
  const watch = { onprogress: ({ message }) => seen.progress.push(message) };
  const call = (name) =>
    client.callTool(
      { name, arguments: { question: "q" } },
      ...(version === "1" ? [undefined, watch] : [watch]),
    );
  seen.apps = await call("apps");
  seen.deploy = await call("deploy");
  await client.close();
  console.log(JSON.stringify(seen));
}

main();
