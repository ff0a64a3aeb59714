// Follows one task to its end, without a gap or a repeat, whatever happens to the link.
//
// A stream is the Task, then progress, then one artifact, then the final status:
//
//   {task}                                   the task as it stood where this stream begins
//   {statusUpdate} with `metadata.event`     progress: plan, started, chunk, replace, activity,
//                                            completed, failed or draft
//   {statusUpdate} without                   a change of state: a question, working again, the end
//   {artifactUpdate}                         the answer

import { Refusal, backOff, isPassing, request, sending } from "./api.js";
import { parse } from "./json.js";

/** Milliseconds of silence after which the link is taken for dead. The server pings every 3 s. */
const SILENCE = 15_000;

/** A status's state as people write it, such as "input-required". */
export const stateOf = (status) =>
  status.state.replace("TASK_STATE_", "").toLowerCase().replace("_", "-");
export const isWaiting = (state) => state === "input-required" || state === "auth-required";
export const isFinal = (state) => ["completed", "failed", "canceled", "rejected"].includes(state);

/**
 * Yield `{id, event}` for every event of a task, from its first, until it ends or `signal` aborts.
 *
 * Give the `message` that starts a task, or the `taskId` of one that exists. It stays subscribed
 * while the task waits for its user, so a reply needs no stream of its own. `onLink` hears false
 * when the link is lost and true when it is up. Throws a `Refusal` that trying again cannot mend.
 */
export async function* follow({ message, taskId, signal, onLink = () => {} }) {
  let lastId = "0";
  let failures = 0;
  while (!signal.aborted) {
    // Until the task is named, send again: the idempotency key leads to the same task.
    const stream = taskId
      ? events("GET", `tasks/${taskId}:subscribe`, { headers: { "Last-Event-ID": lastId } }, signal)
      : events("POST", "message:stream", sending(message), signal);
    let state, failure;
    const isSend = !taskId;
    try {
      for await (const { id, event } of stream) {
        if (event.task) onLink(true);
        taskId ??= event.task?.id;
        if (id) [lastId, failures] = [id, 0];
        const status = (event.task ?? event.statusUpdate)?.status;
        if (status) state = stateOf(status);
        yield { id, event };
        if (isFinal(state)) return;
      }
      // A send's stream closes at a question. Any other end before the final state is a lost link.
      if (isSend && isWaiting(state)) continue;
    } catch (error) {
      if (!isPassing(error)) throw error;
      failure = error;
    }
    if (signal.aborted) return;
    onLink(false);
    await backOff(failures++, failure);
  }
}

/** The server-sent events of one request. `EventSource` can neither POST nor send a token. */
async function* events(method, path, options, signal) {
  const link = new AbortController();
  let timer;
  const heard = () => {
    clearTimeout(timer);
    timer = setTimeout(() => link.abort(), SILENCE);
  };
  try {
    heard();
    signal = AbortSignal.any([signal, link.signal]);
    const response = await request(method, path, { ...options, signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let [rest, id, data] = ["", "", ""];
    for (let read; !(read = await reader.read()).done; heard()) {
      // Splitting only what is new keeps one huge line from being searched again and again.
      const lines = read.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop();
      for (const line of lines) {
        if (line.startsWith("id:")) id = line.slice(3).trim();
        else if (line.startsWith("data:")) data += line.slice(5);
        else if (data && !line.trim()) {
          const event = parse(data);
          if (event.error) throw new Refusal(event.error.message, event.error.code);
          yield { id, event };
          id = data = "";
        }
      }
    }
  } finally {
    clearTimeout(timer);
    link.abort();
  }
}
