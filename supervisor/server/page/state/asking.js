// What a person can say in the open conversation: a question, a reply, or Stop.

import { isProse, textOf } from "../model/parts.js";
import { newTurn } from "../model/turn.js";
import { newId, newMessage, sendMessage } from "../net/api.js";
import { reasonOf } from "../net/http.js";
import { clearDraft, draftOf, setDraft } from "./drafts.js";
import { loadAccount } from "./following.js";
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

/** Whether an agent's failure is one call that may simply be made again. */
export function canAskAgain({ answer, work }, agent) {
  // A person's no is not a fault, and a step's approval must not be left behind with its workflow.
  const isDeclined = answer.metadata.approvals?.some((own) => own.agent === agent && !own.approved);
  if (!canAsk() || isDeclined) return false;
  if (!answer.metadata.from_workflow) return true;
  const failed = [...work.calls.values()].filter((call) => call.agent === agent && call.error);
  const step = work.steps.find(({ id }) => id === failed[0]?.step);
  return failed.length === 1 && failed[0].began !== undefined && !step?.approve && agent !== "sql";
}

/** Send an agent what it was sent when it failed, which a model or a workflow may have written. */
export async function askAgentAgain(turn, agent) {
  const { thread } = state;
  await loadAccount(turn);
  const { calls, trouble } = turn.account;
  if (trouble) return notify(`Could not ask again: ${trouble}.`);
  if (thread !== state.thread) return;
  const call = calls.findLast((own) => own.agent === agent && own.error);
  if (!call) return ask(turn.opening.parts, { ...turn.opening.metadata, agents: [agent] });
  const name = call.tool ? `${agent}.${call.tool}` : agent;
  const values = call.arguments ? [{ data: call.arguments }] : [];
  const files = call.user_parts ? turn.opening.parts.filter((part) => !isProse(part)) : [];
  const attach = call.attach.length ? call.attach : undefined;
  ask([{ text: call.question || `@${name}` }, ...values, ...files], { agents: [name], attach });
}
