// What a person can say in the open conversation: a question, a reply, or Stop.

import { textOf } from "../model/parts.js";
import { newTurn } from "../model/turn.js";
import { newId, newMessage, sendMessage } from "../net/api.js";
import { reasonOf } from "../net/http.js";
import { clearDraft, draftOf, setDraft } from "./drafts.js";
import { amend, discard, post } from "./outbox.js";
import { threadLink } from "./route.js";
import { changed, notify, state } from "./store.js";
import { activeTurns, errandOf } from "./thread.js";

const isOurs = () => state.thread.load === "ready" && !state.thread.owner;

export const canAsk = () => isOurs() && !activeTurns().length;

/** The turn whose question the message box would answer. */
export const askingTurn = () => (isOurs() ? activeTurns().findLast((turn) => turn.question) : null);

export function ask(parts, metadata) {
  if (!canAsk()) return;
  const thread = state.thread;
  if (!thread.id) {
    thread.id = state.route.id = newId();
    history.pushState(null, "", threadLink(thread.id));
  }
  const message = newMessage(parts, { contextId: thread.id, metadata });
  thread.turns.push({ ...newTurn(message), isFromHere: true });
  post({ key: message.messageId, contextId: thread.id, message });
  notify();
}

export function askAgain(turn) {
  if (!canAsk()) return;
  if (!turn.id) withdraw(turn);
  ask(turn.opening.parts, turn.opening.metadata);
}

/** Give back the words of a question that was never sent. */
export function edit(turn) {
  const { parts, metadata } = turn.opening;
  withdraw(turn);
  if (!state.thread.turns.length) {
    state.thread.id = state.route.id = "";
    history.replaceState(null, "", "#");
  }
  const text = [textOf(parts), draftOf().text].filter(Boolean).join("\n\n");
  setDraft({ text, attach: metadata?.attach ?? [] });
}

function withdraw(turn) {
  discard(errandOf(turn));
  state.thread.turns = state.thread.turns.filter((own) => own !== turn);
}

/** Send what is in the message box. */
export async function sendDraft() {
  const { id } = state.thread;
  const { text, attach } = draftOf(id);
  const parts = [{ text: text.trim() }];
  if (!text.trim()) return;
  if (canAsk()) {
    clearDraft(id);
    ask(parts, attach.length ? { attach } : undefined);
  } else if (askingTurn() && (await reply(askingTurn(), parts))) {
    const now = draftOf(id).text;
    setDraft({ text: now.startsWith(text) ? now.slice(text.length) : now }, id);
  }
}

/** Answer a turn's open question, and no other. Resolves to whether the server took the reply. */
export async function reply(turn, parts) {
  const { question } = turn;
  if (!question || turn.isReplying) return false;
  turn.isReplying = true;
  changed();
  const metadata = question.isBlank ? undefined : { reply_to: question.messageId };
  try {
    await sendMessage(newMessage(parts, { taskId: turn.id, metadata }), 5);
    if (turn.question === question) turn.question = null; // The stream may lag.
    notify();
    return true;
  } catch (error) {
    notify(`The reply was not sent: ${reasonOf(error)}.`);
    return false;
  } finally {
    turn.isReplying = false;
  }
}

export function stopAll() {
  for (const turn of activeTurns()) {
    const errand = errandOf(turn);
    if (errand) amend(errand, { isStopped: true });
    else post({ key: turn.key, contextId: state.thread.id, taskId: turn.id, isStopped: true });
  }
}

export function askAgentAgain(turn, agent) {
  ask(turn.opening.parts, { ...turn.opening.metadata, agents: [agent] });
}
