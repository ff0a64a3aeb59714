// The list of conversations: the person's own, and those that others share.

import { isFinal, stateOf } from "../model/states.js";
import {
  deleteConversation,
  getConversation,
  latestTasks,
  listConversations,
  putReaders,
} from "../net/api.js";
import { reasonOf } from "../net/http.js";
import { clearDraft } from "./drafts.js";
import { amend, discard } from "./outbox.js";
import { hasAuth } from "./session.js";
import { tellTabs } from "./storage.js";
import { changed, notify, openDialog, state } from "./store.js";

const list = state.conversations;
let timer = 0;
let latest = 0;

/** Many calls in a moment lead to one load. */
export function refreshConversations() {
  if (!timer) timer = setTimeout(load, list.own ? 100 : 0);
}

export function search(query) {
  Object.assign(list, { query, pages: 1 });
  changed();
  refreshConversations();
}

export function showOlder() {
  list.pages++;
  refreshConversations();
}

async function load() {
  timer = 0;
  const [own, q] = [++latest, list.query.trim()];
  const loaded = await Promise.all([
    pages({ q }),
    hasAuth() && pages({ q, shared: true }),
    latestTasks(),
  ]).then(
    ([mine, theirs, { tasks }]) => ({
      unfinished: new Map(
        tasks
          .map((task) => [task.contextId, stateOf(task.status)])
          .filter(([, own]) => !isFinal(own)),
      ),
      own: mine.rows,
      shared: theirs ? theirs.rows : [],
      hasMore: Boolean(mine.next || theirs.next),
      problem: "",
    }),
    (error) => ({ problem: reasonOf(error) }),
  );
  if (own === latest) Object.assign(list, loaded);
  changed();
}

/** All the pages that are shown are loaded again, so that a deletion anywhere in them shows. */
async function pages(fields) {
  const rows = [];
  let next = "";
  for (let count = 0; count < list.pages && (next || !count); count++) {
    const page = await listConversations({ ...fields, pageToken: next });
    rows.push(...page.conversations);
    next = page.nextPageToken;
  }
  return { rows, next };
}

/** Resolves to whether it is gone. */
export async function remove(id) {
  const errands = state.outbox.filter((own) => own.contextId === id);
  for (const errand of errands) amend(errand, { isStopped: true });
  try {
    await deleteConversation(id);
  } catch (error) {
    if (error.status !== 404) {
      notify(`Could not delete it: ${reasonOf(error)}.`);
      return false;
    }
  }
  for (const errand of errands) discard(errand);
  list.own = list.own?.filter((row) => row.id !== id);
  clearDraft(id);
  refreshConversations();
  tellTabs("changed");
  return true;
}

export async function openSharing(id) {
  try {
    openDialog("share", { id, readers: (await getConversation(id)).readers });
  } catch (error) {
    notify(`Could not share it: ${reasonOf(error)}.`);
  }
}

/** Change who may read the conversation in the dialog. Resolves to whether that was stored. */
export async function setReaders(readers) {
  const { dialog } = state;
  const outcome = await putReaders(dialog.id, readers).then(
    (stored) => ({ readers: stored.readers, problem: "" }),
    (error) => ({ problem: reasonOf(error) }),
  );
  Object.assign(dialog, outcome);
  changed();
  return !outcome.problem;
}
