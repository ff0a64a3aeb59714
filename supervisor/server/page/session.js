// What this tab remembers across a reload.

// A proxy may serve several teams from one origin, and each has its own token.
const prefix = `${location.pathname} `;
const memory = new Map();

export function recall(key) {
  try {
    return memory.get(key) ?? JSON.parse(sessionStorage.getItem(prefix + key));
  } catch {
    return null;
  }
}

export function remember(key, value) {
  memory.set(key, value);
  try {
    if (value === null) sessionStorage.removeItem(prefix + key);
    else sessionStorage.setItem(prefix + key, JSON.stringify(value));
  } catch {
    // Storage is blocked or full, which matters only after a reload.
  }
}
