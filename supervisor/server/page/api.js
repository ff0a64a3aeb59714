// A2A 1.0 over HTTP+JSON. Every path is relative, since a proxy may add a prefix.

import { parse, stringify } from "./json.js";
import { signIn, token } from "./signin.js";

export class Refusal extends Error {
  constructor(message, status, retryAfter = 0) {
    super(message);
    Object.assign(this, { status, retryAfter });
  }
}

/** Whether trying again may help: the link broke, or the server is busy or restarting. */
export const isPassing = (error) =>
  !(error instanceof Refusal) || [408, 429].includes(error.status) || error.status > 501;

/** A successful response. At a 401 it waits for the user to sign in, and asks again. */
export async function request(method, path, { body, headers, signal } = {}) {
  for (;;) {
    const sent = token();
    // Without the dot, "message:stream" would be read as a URL with a scheme of its own.
    const response = await fetch(`./${path}`, {
      method,
      signal,
      cache: "no-store",
      body: body && stringify(body),
      headers: {
        "A2A-Version": "1.0",
        ...(body && { "Content-Type": "application/json" }),
        ...(sent && { Authorization: `Bearer ${sent}` }),
        ...headers,
      },
    });
    if (response.ok) return response;
    if (response.status !== 401) throw await refusalOf(response);
    if (sent === token()) await signIn();
  }
}

async function refusalOf(response) {
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `the server answered ${response.status}`;
  return new Refusal(message, response.status, Number(response.headers.get("Retry-After")) || 0);
}

/** Wait before another try: longer each time, and as long as the server asked. */
export function backOff(failures, error) {
  const wait = Math.max(Math.min(200 * 2 ** failures, 5000), (error?.retryAfter ?? 0) * 1000);
  return new Promise((resolve) => setTimeout(resolve, wait * (1 + Math.random() / 4)));
}

/** A response's JSON. Each of our requests is safe to repeat, so a passing failure is retried. */
async function call(method, path, options) {
  for (let failures = 0; ; failures++) {
    try {
      const signal = AbortSignal.timeout(60_000);
      return parse(await (await request(method, path, { ...options, signal })).text());
    } catch (error) {
      if (!isPassing(error) || failures === 5) throw error;
      await backOff(failures, error);
    }
  }
}

// `crypto.randomUUID` is missing on plain HTTP.
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");

export const newMessage = (parts, ids) => ({
  messageId: newId(),
  role: "ROLE_USER",
  parts,
  ...ids,
});

/** With this key, the server takes a repeat of the message for the same one. */
export const sending = (message, configuration) => ({
  body: { message, configuration },
  headers: { "Idempotency-Key": message.messageId },
});

export const getTeam = () => call("GET", "team");
export const getTask = (id) => call("GET", `tasks/${id}`);
export const listTasks = (query) => call("GET", `tasks?${new URLSearchParams(query)}`);
export const cancelTask = (id) => call("POST", `tasks/${id}:cancel`);
export const deleteConversation = (id) => call("DELETE", `conversations/${encodeURIComponent(id)}`);

/** Reply to a task's question. What follows arrives on the task's subscription. */
export const sendReply = (message) =>
  call("POST", "message:send", sending(message, { returnImmediately: true }));
