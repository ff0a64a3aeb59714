// The conversation that is open, kept in step with the server.

import { isFinal, stateOf } from "../model/states.js";
import { byAsking, isOver, newTurn, takeTask } from "../model/turn.js";
import { getConversation, listTasks } from "../net/api.js";
import { reasonOf } from "../net/http.js";
import { followTurn, needsEvents, replay } from "./following.js";
import { changed, state } from "./store.js";

/** Without an id it is new, and gets one with its first question. With an `owner` it is shared. */
export function openThread(id, owner) {
  closeThread();
  const unsent = state.outbox.filter((errand) => !owner && errand.contextId === id);
  state.thread = {
    ...{ id, owner, closing: new AbortController() },
    /** "loading", "ready", "missing" or "failed". */
    load: id ? "loading" : "ready",
    problem: "",
    /** `GET /conversations/{id}`, for a shared one. */
    shared: null,
    turns: unsent.filter((errand) => !errand.taskId).map((errand) => newTurn(errand.message)),
  };
  return refreshThread();
}

/** Stop following. The tasks go on without us. */
export function closeThread() {
  state.thread?.closing.abort();
  state.thread = null;
}

/** What the server has yet to be told about a turn. */
export const errandOf = (turn) =>
  state.outbox.find((own) => own.key === turn.key || (turn.id && own.taskId === turn.id));

/** The turns that are working or waiting, and that nobody has stopped. */
export const activeTurns = () =>
  state.thread.turns.filter((turn) => {
    const errand = errandOf(turn);
    return !isOver(turn) && !errand?.isStopped && !errand?.refusal;
  });

/** The server has named the task of a question that was sent from here. */
export function adopt(key, task) {
  const turn = state.thread?.turns.find((own) => own.key === key);
  if (!turn || turn.id) return;
  turn.id = task.id;
  followTurn(turn, state.thread.closing.signal);
}

/** Learn of turns that were asked or deleted elsewhere, or try again to load. */
export async function refreshThread() {
  const thread = state.thread;
  if (!thread?.id) return;
  try {
    await (thread.owner ? loadShared(thread) : loadTurns(thread));
  } catch (error) {
    if (error.status === 404) Object.assign(thread, { load: "missing", turns: [], shared: null });
    else if (thread.load !== "ready") Object.assign(thread, { load: "failed", shared: null });
    thread.problem = reasonOf(error);
  }
  changed();
}

export function retryThread() {
  state.thread.load = "loading";
  changed();
  refreshThread();
}

async function loadShared(thread) {
  const shared = await getConversation(thread.id, thread.owner);
  if (shared.updated !== thread.shared?.updated) await loadTurns(thread);
  thread.shared = shared;
}

async function loadTurns(thread) {
  const { id: contextId, owner, closing } = thread;
  const includeArtifacts = thread.load !== "ready";
  const known = new Set(thread.turns.map((turn) => turn.id).filter(Boolean));
  const tasks = await listTasks({ contextId, owner, includeArtifacts });
  if (closing.signal.aborted) return;
  for (const task of tasks.toReversed()) {
    if (!known.delete(task.id)) addTurn(thread, task, includeArtifacts);
  }
  thread.turns = thread.turns.filter((turn) => !known.has(turn.id)).sort(byAsking);
  thread.load = thread.turns.length ? "ready" : "missing";
  completeTurns(thread);
}

function addTurn(thread, task, isWhole) {
  const [opening] = task.history;
  if (thread.turns.some((turn) => !turn.id && turn.key === opening.messageId)) {
    return adopt(opening.messageId, task);
  }
  if (thread.turns.some((turn) => turn.id === task.id)) return;
  const turn = newTurn(opening, task.id);
  thread.turns.push(turn);
  if (isWhole && isFinal(stateOf(task.status))) return takeTask(turn, task);
  takeTask(turn, { ...task, status: { state: "working" } });
  followTurn(turn, thread.closing.signal);
}

/** Newest first and one at a time, as a browser allows few connections. */
async function completeTurns({ turns, closing: { signal } }) {
  for (const turn of turns.toReversed()) {
    if (signal.aborted || turn.hasEvents || !isOver(turn) || !needsEvents(turn)) continue;
    await replay(turn, signal);
  }
}
