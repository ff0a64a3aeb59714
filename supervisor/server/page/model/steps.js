// How each step of a workflow is doing, from the calls that it has made.

import { isOpen } from "./work.js";

/** `{state, reason, rows, rowsDone, spent(now)}`. `rows` is only for a step with `for_each`. */
export function stepStatus(work, step) {
  const calls = [...work.calls.values()].filter((call) => call.step === step.id);
  const started = calls.filter((call) => call.began !== undefined);
  const began = Math.min(...started.map((call) => call.began));
  const ended = (now) => Math.max(...started.map((call) => (isOpen(call) ? now : call.ended)));
  const rows = calls.findLast((call) => call.rows)?.rows;
  // A step that asks again goes through its rows again.
  const latest = new Map(calls.map((call) => [call.row, call]));
  const rowsDone = [...latest.values()].filter((call) => call.state === "done").length;
  const state = stateOf(work, step, calls, rowsDone < rows);
  const isTimed = started.length && !["waiting", "approval"].includes(state);
  return {
    ...{ state, rows, rowsDone },
    reason: work.outcomes.get(step.id)?.reason ?? calls.find((call) => call.error)?.error,
    spent: (now) => (isTimed ? ended(now) - began : Number.NaN),
  };
}

function stateOf(work, { id, until }, calls, hasRowsLeft) {
  const asked = [...work.askers.values()].filter((about) => about.step === id);
  const isDeclined = ({ approval }) => work.decisions.get(approval)?.approved === false;
  if (asked.some(isDeclined)) return "declined";
  if (work.pause?.step === id) return work.pause.approval ? "approval" : "waiting";
  if (work.outcomes.has(id)) return work.outcomes.get(id).state;
  const has = (state) => calls.some((call) => call.state === state);
  const own = ["working", "waiting", "failed", "stopped"].find(has);
  if (own) return own;
  if (!calls.length) return work.isOver ? "blocked" : "pending";
  if (!hasRowsLeft && !until) return "done";
  if (work.isOver) return "stopped";
  return hasRowsLeft ? "working" : "again";
}
