// Requests to our server, as the person signed in. Paths are relative: a proxy may add a prefix.

import { parse, stringify } from "../model/json.js";

export class Refusal extends Error {
  constructor(message, status, headers = new Headers()) {
    super(message);
    Object.assign(this, { status, headers });
  }
}

/** Whose requests these are. `state/session.js` fills it in. */
export const identity = {
  headers: {},
  /** Requests wait for this while nobody is signed in. */
  ready: Promise.resolve(),
  onRefused() {},
};

let skew = 0;

/** The time by the server's clock, which stamps the events. */
export const serverNow = () => Date.now() + skew;

/** Whether trying again may help: the link broke, the server is busy, or a sign-in is due. */
export const isPassing = (error) =>
  !(error instanceof Refusal) || [401, 408, 429].includes(error.status) || error.status > 501;

export const reasonOf = (error) =>
  error instanceof Refusal ? error.message : "the server cannot be reached";

/** A successful response, with no credentials but those in `headers` and the browser's cookie. */
export async function bareRequest(method, path, { body, headers, signal } = {}) {
  // Without the dot, "message:send" would be read as a URL with a scheme of its own.
  const response = await fetch(`./${path}`, {
    method,
    signal,
    cache: "no-store",
    body: body && stringify(body),
    headers: {
      "A2A-Version": "1.0",
      ...(body && { "Content-Type": "application/json" }),
      ...headers,
    },
  });
  // The header is in whole seconds, so only a larger gap tells of a clock that is wrong.
  const gap = Date.parse(response.headers.get("Date")) - Date.now();
  skew = Math.abs(gap) > 3000 ? gap : 0;
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  const message = refusal?.error?.message ?? `the server answered ${response.status}`;
  throw new Refusal(message, response.status, response.headers);
}

export async function request(method, path, options = {}) {
  await identity.ready;
  const own = identity.headers;
  try {
    return await bareRequest(method, path, { ...options, headers: { ...own, ...options.headers } });
  } catch (error) {
    if (error.status === 401 && own === identity.headers) identity.onRefused(error);
    throw error;
  }
}

/** Wait before another try: longer each time, and as long as the server asked. */
export function backOff(failures, error) {
  const asked = Number(error?.headers?.get("Retry-After")) || 0;
  const wait = Math.max(Math.min(200 * 2 ** failures, 5000), asked * 1000);
  return new Promise((resolve) => setTimeout(resolve, wait * (1 + Math.random() / 4)));
}

/** A response's JSON. Each of our requests is safe to repeat, so a passing failure is retried. */
export async function call(method, path, { tries = 3, ...options } = {}) {
  for (let failures = 0; ; failures++) {
    try {
      await identity.ready;
      const signal = AbortSignal.timeout(60_000);
      return parse(await (await request(method, path, { ...options, signal })).text());
    } catch (error) {
      if (!isPassing(error) || failures + 1 === tries) throw error;
      await backOff(failures, error);
    }
  }
}
