// Earlier conversations in the sidebar. The server lists tasks, and a conversation is a `contextId`.

import { deleteConversation, listTasks } from "./api.js";
import { $, fill, h, icon, notify } from "./dom.js";
import { textOf } from "./parts.js";
import { isFinal, isWaiting, stateOf } from "./stream.js";

const tasks = new Map();
let olderToken = null;
let open = {};

/** Mark the open conversation, and learn of the latest tasks. */
export function refreshEarlier(conversation) {
  open = conversation;
  draw();
  return load("");
}

async function load(pageToken) {
  // The list is a convenience: after a failure it stays as it was until the next refresh.
  const page = await listTasks({ pageSize: 100, pageToken }).catch(() => null);
  if (!page) return;
  for (const task of page.tasks) tasks.set(task.id, task);
  if (pageToken || olderToken === null) olderToken = page.nextPageToken;
  draw();
}

function draw() {
  const newestFirst = [...tasks.values()].sort((a, b) =>
    b.status.timestamp.localeCompare(a.status.timestamp),
  );
  const conversations = [...Map.groupBy(newestFirst, (task) => task.contextId)];
  const focused =
    $("earlier").contains(document.activeElement) && document.activeElement.dataset.key;
  fill($("earlier"), conversations.length ? conversations.map(entry) : h("li.none", "None yet"));
  if (focused)
    $("earlier")
      .querySelector(`[data-key="${CSS.escape(focused)}"]`)
      ?.focus();
  $("older").hidden = !olderToken;
}

function entry([id, own]) {
  const title = textOf(own.at(-1).history?.[0]?.parts).slice(0, 200) || "Conversation";
  const href = `#${encodeURIComponent(id)}`;
  const current = id === open.id && "page";
  return h(
    "li",
    h(
      "a",
      { href, title, "aria-current": current, "data-key": href },
      h("span", title),
      h("small", when(own[0].status)),
    ),
    h(
      "button.tool",
      {
        "aria-label": `Delete: ${title}`,
        "data-key": `-${href}`,
        onclick: () => confirmDelete(id),
      },
      icon("trash"),
    ),
  );
}

function when(status) {
  if (!isFinal(stateOf(status))) return isWaiting(stateOf(status)) ? "waiting" : "working";
  const date = new Date(status.timestamp);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(
    [],
    isToday ? { timeStyle: "short" } : { month: "short", day: "numeric" },
  );
}

function confirmDelete(id) {
  const dialog = $("confirm");
  dialog.returnValue = "";
  dialog.showModal();
  dialog.onclose = async () => {
    if (dialog.returnValue !== "delete") return;
    try {
      await deleteConversation(id);
    } catch (error) {
      if (error.status !== 404) return notify(`Could not delete it: ${error.message}`);
    }
    for (const task of tasks.values()) if (task.contextId === id) tasks.delete(task.id);
    if (id === open.id) location.hash = "";
    draw();
    $("new").focus();
  };
}

$("older").onclick = () => load(olderToken);
