// What this tab remembers across a reload, and what it shares with the other tabs.

// A proxy may serve several teams from one origin, and each has its own people.
const prefix = `${location.pathname} `;
const channel = new BroadcastChannel(prefix);
let isSealed = false;

/** Storage may be blocked or full, which matters only after a reload. */
function trying(act) {
  try {
    return act();
  } catch {
    return null;
  }
}

export const recall = (key) => trying(() => JSON.parse(sessionStorage.getItem(prefix + key)));

export function remember(key, value) {
  if (isSealed) return;
  // Removed first, so that a value too large to store does not leave an older one in its place.
  trying(() => sessionStorage.removeItem(prefix + key));
  trying(() => sessionStorage.setItem(prefix + key, JSON.stringify(value)));
}

/** Forget all but `kept`. Nothing that is still under way can store anything after this. */
export function forgetAll(kept) {
  const keys = trying(() => Object.keys(sessionStorage)) ?? [];
  for (const key of keys) if (key.startsWith(prefix)) sessionStorage.removeItem(key);
  for (const [key, value] of Object.entries(kept)) remember(key, value);
  isSealed = true;
}

/** It changes at each sign-out, which a tab that was asleep or elsewhere can thus learn of. */
export const era = () => trying(() => localStorage.getItem(`${prefix}era`)) ?? "";
export const endEra = (next) => trying(() => localStorage.setItem(`${prefix}era`, next));

export const tellTabs = (news) => channel.postMessage(news);
export const onNews = (listener) =>
  channel.addEventListener("message", ({ data }) => listener(data));
