// "Why this answer?": who was chosen and why, what each was sent and said, and how long it took.

import { spentOn } from "../model/work.js";
import { badge, tint } from "./agents.js";
import { Markdown } from "./parts/markdown.js";
import { duration, h, verbatim } from "./ui.js";
import { STATES, stepName } from "./work.js";

export function why({ turn }) {
  const { work } = turn;
  const calls = [...work.calls.values()];
  const timed = calls.filter((call) => call.began !== undefined);
  const span = {
    from: Math.min(...timed.map((call) => call.began)),
    to: Math.max(...timed.map((call) => call.ended)),
  };
  const content = [
    h("h3", "Who was chosen"),
    work.plans.length ? work.plans.map(choice) : h("p", "No agent was asked."),
    calls.length > 0 && h("h3", "What each was sent, and said"),
    calls.map((call) => account(call, span, work.workflow)),
  ];
  return {
    title: turn.answer ? "Why this answer?" : "What happened?",
    isWide: true,
    content: work.isOver ? content : h("p.thinking", "Loading"),
  };
}

const choice = ({ agents, reason }) =>
  h(".choice", h(".chips", agents.map(badge)), reason && verbatim(reason));

function account(call, span, isStep) {
  const { agent, state, text, error } = call;
  return h(
    ".record.card",
    { ...tint(agent), "data-state": state },
    h(
      "header",
      badge(agent),
      h("small", isStep && stepName(call)),
      timeline(call, span),
      h("span.state", STATES[state]),
      h("span.clock", duration(spentOn(call, call.ended))),
    ),
    text && h(".item", h("small", "Said"), h(Markdown, { text })),
    error && h("p.why", error),
  );
}

/** When a call ran, within the time from the first call's start to the last one's end. */
function timeline({ began, ended }, { from, to }) {
  const share = (time) => `${(time / (to - from || 1)) * 100}%`;
  const style = { marginLeft: share(began - from), width: share(ended - began) };
  return h(".timeline", { "aria-hidden": true }, began !== undefined && h("i", { style }));
}
