// Runs one question through @ag-ui/client, whose verifier checks the order of events, and answers
// each interrupt with the next of the given resume entries. Prints what the client ends up with.
const { HttpAgent } = require("@ag-ui/client");

async function main(url, resumes) {
  const agent = new HttpAgent({ url, threadId: "thread" });
  agent.addMessage({ id: "m", role: "user", content: "q" });
  const events = [];
  const listener = { onEvent: ({ event }) => void events.push(event) };
  await agent.runAgent({}, listener);
  for (const entry of JSON.parse(resumes)) {
    const [interrupt] = events.at(-1).outcome.interrupts;
    await agent.runAgent({ resume: [{ interruptId: interrupt.id, ...entry }] }, listener);
  }
  console.log(JSON.stringify({ events, messages: agent.messages }));
}

main(...process.argv.slice(2));
