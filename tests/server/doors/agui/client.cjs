// Runs one question through @ag-ui/client, whose verifier checks the order of events, and then
// takes each of the given steps. Prints what the client ends up with.
//
// A step is a resume entry for the latest interrupt, or `{say}` for a new question. With
// `elsewhere`, another client first answers that interrupt so.
const { HttpAgent } = require("@ag-ui/client");

async function main(url, steps, first) {
  const agent = new HttpAgent({ url, threadId: "thread" });
  const events = [];
  const listener = { onEvent: ({ event }) => void events.push(event) };
  for (const { say, props, elsewhere, ...entry } of [JSON.parse(first), ...JSON.parse(steps)]) {
    if (say) {
      agent.addMessage({ id: `m${events.length}`, role: "user", content: say });
      await agent.runAgent({ forwardedProps: props }, listener);
      continue;
    }
    const [{ id }] = events.findLast((event) => event.outcome?.interrupts).outcome.interrupts;
    if (elsewhere) {
      const other = new HttpAgent({ url, threadId: "thread" });
      await other.runAgent({ resume: [{ interruptId: id, ...elsewhere }] });
    }
    await agent.runAgent({ resume: [{ interruptId: id, ...entry }] }, listener);
  }
  console.log(JSON.stringify({ events, messages: agent.messages }));
}

main(...process.argv.slice(2));
