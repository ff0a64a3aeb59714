// The one answer of a task: how it was made, its parts, who is missing from it, and its sources.

import { isPlainData, isProse, sectionsOf, textOf, withoutClosing } from "../model/parts.js";
import { saidBy } from "../model/work.js";
import { askAgentAgain, canAskAgain } from "../state/asking.js";
import { loadAccount } from "../state/following.js";
import { openDialog, state } from "../state/store.js";
import { badge, tint } from "./agents.js";
import { focusBox } from "./input.js";
import { Data } from "./parts/data.js";
import { Markdown, Sourced } from "./parts/markdown.js";
import { partView } from "./parts/part.js";
import { sources } from "./parts/sources.js";
import { button, Copy, caution, count, h, problem, tool } from "./ui.js";

export function Answer({ turn }) {
  const { parts, metadata: about } = turn.answer;
  const text = textOf(parts);
  // The last part names the same failures, for clients that show only text.
  const shown = isFailureNote(parts.at(-1), about) ? parts.slice(0, -1) : parts;
  const draw = (toggle) =>
    h(
      "section.answer",
      h(
        "header",
        h("span.mode", modeOf(turn)),
        usage(about.usage),
        h(".tools", whyButton(turn), text && [toggle, h(Copy, { text })]),
      ),
      shortfalls(turn),
      about.mode === "synthesis" ? synthesis(turn, shown) : single(turn, shown),
      Array.isArray(about.source_documents) && sources(about.source_documents),
    );
  return h(Sourced, { draw });
}

export function whyButton(turn, label = "Why this answer?") {
  return tool("why", label, () => {
    loadAccount(turn);
    openDialog("why", { turn });
  });
}

const isFailureNote = (part, { agents_failed: failed = {} }) =>
  Object.keys(failed).length > 0 && Object.values(failed).every((why) => part.text?.includes(why));

function modeOf({ answer, about, work }) {
  const { mode, routed_to: agent, sub_agents_completed: answered } = answer.metadata;
  if (mode === "synthesis") return `Synthesised from ${count(answered, "agent")}`;
  if (mode === "direct") return "Answered directly";
  const said = saidBy(work, agent);
  const isReworded =
    about.replies || (mode === "text" && !work.workflow && said && said !== answer.parts[0].text);
  return `${isReworded ? "Reworded" : "Passed through"} from ${agent}`;
}

function usage(used) {
  const tokens = used?.input_tokens + used?.output_tokens;
  return tokens > 0 && h("small", count(tokens, "token"));
}

function shortfalls(turn) {
  const about = turn.answer.metadata;
  const failure = ([agent, why]) => {
    const isPartial = about.agents_consulted.includes(agent);
    const heading = isPartial ? `One call to ${agent} failed: ` : `No answer from ${agent}: `;
    return h(".missing", problem([h("strong", heading), why]), retryButton(turn, agent));
  };
  const unavailable = about.agents_unavailable ?? [];
  return [
    Object.entries(about.agents_failed ?? {}).map(failure),
    unavailable.length > 0 &&
      caution([
        h("strong", `Not asked: ${unavailable.join(", ")}. `),
        "Down since the server started.",
      ]),
    about.model_fallback && h("p.remark", `The model failed: ${about.model_fallback}`),
  ];
}

function retryButton(turn, agent) {
  const again = () => {
    askAgentAgain(turn, agent);
    focusBox();
  };
  return canAskAgain(turn, agent) && button(`Ask ${agent} again`, again);
}

/** The name of the result that holds an agent's `index`th value, if a question here can use it. */
function resultOf({ answer }, agent, index) {
  const own = (answer.metadata.named_results ?? []).filter((result) => result.agent === agent);
  const names = own.flatMap((result) => Array(result.data).fill(result.name));
  return state.thread.owner ? undefined : names[index];
}

const prose = (text) => h(Markdown, { text: withoutClosing(text) });

/** A file can be used too, if there is no doubt about which result holds it. */
function resultOfFile({ answer }, part) {
  const own = (answer.metadata.named_results ?? []).filter(
    ({ agent }) => agent === part.metadata?.source_agent,
  );
  return !state.thread.owner && own.length === 1 && !own[0].data ? own[0].name : undefined;
}

function single(turn, parts) {
  const values = parts.filter(isPlainData);
  const agent = turn.answer.metadata.routed_to;
  return parts.map((part) =>
    isProse(part)
      ? prose(part.text)
      : partView(part, {
          result: resultOf(turn, agent, values.indexOf(part)) ?? resultOfFile(turn, part),
        }),
  );
}

function synthesis(turn, parts) {
  return parts.map((part, index) => {
    const agent = part.metadata?.source_agent;
    if (agent) {
      const isFirst = agent !== parts[index - 1]?.metadata?.source_agent;
      return h(
        ".attachment",
        tint(agent),
        isFirst && badge(agent),
        partView(part, { result: resultOfFile(turn, part) }),
      );
    }
    if (part.metadata?.counts) return merged(turn, part);
    if (!isProse(part)) return partView(part);
    return sections(turn, part.text, index) ?? prose(part.text);
  });
}

/** Each agent's text under its name: the first part without a model, or what a model left out. */
function sections({ answer, work }, text, index) {
  const { agents_consulted: consulted, synthesis_added: added = [] } = answer.metadata;
  const lengthOf = (agent) => (work.workflow ? 0 : saidBy(work, agent).length);
  return sectionsOf(withoutClosing(text).trimStart(), index ? added : consulted, lengthOf)?.map(
    ([agent, own]) =>
      own !== "(attached)" && h(".section", h("h2", badge(agent)), h(Markdown, { text: own })),
  );
}

/** A synthesis's `{agent: data}`, agent by agent. A count above one means a list of values. */
function merged(turn, { data, metadata: { counts } }) {
  return [...data].map(([agent, own]) =>
    (counts[agent] > 1 ? own : [own]).map((value, index) =>
      h(Data, { value, agent, isNamed: true, result: resultOf(turn, agent, index) }),
    ),
  );
}
