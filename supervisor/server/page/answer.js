// The one answer of a task: how it was made, its parts, who failed, and its sources.

import { badge, face, tinted } from "./agents.js";
import { copyButton, count, h, icon, inBatches } from "./dom.js";
import { plain } from "./json.js";
import { link, safeUrl } from "./links.js";
import { mergedView, partView, textOf } from "./parts.js";

export const problem = (...content) => h(".problem", icon("warn"), h("div", content));

/** `reworded` says that the text is a model's, not the agent's own. */
export function answerView({ parts, metadata: about = {} }, reworded) {
  const failures = Object.entries(about.agents_failed ?? {});
  const isSynthesis = about.mode === "synthesis";
  // The last part names the same failures, for clients that show only text.
  const shown = failures.length ? parts.slice(0, -1) : parts;
  const views = shown.map((part, index) => {
    const agent = part.metadata?.source_agent;
    if (!isSynthesis) return partView(part);
    const isFirst = agent !== shown[index - 1]?.metadata?.source_agent;
    if (agent) return tinted(h(".attachment", isFirst && badge(agent), partView(part)), agent);
    return part.metadata?.counts
      ? mergedView(part)
      : markAgents(partView(part), about.agents_consulted);
  });
  const text = textOf(parts);
  return h(
    "section.answer",
    { "aria-label": "Answer" },
    h(
      "header",
      h("span.mode", modeOf(about, reworded)),
      usage(about.usage),
      text && copyButton(text),
    ),
    failures.map(([agent, why]) => problem(h("strong", `No answer from ${agent}: `), why)),
    about.model_fallback && h("p.remark", `The model failed: ${about.model_fallback}`),
    views,
    Array.isArray(about.source_documents) && sources(about.source_documents),
  );
}

function modeOf({ mode, routed_to: agent, sub_agents_completed: answered }, reworded) {
  if (mode === "synthesis") return `Synthesised from ${count(answered, "agent")}`;
  if (mode === "direct") return "Answered directly";
  return `${reworded ? "Reworded" : "Passed through"} from ${agent}`;
}

function usage(used) {
  const tokens = used?.input_tokens + used?.output_tokens;
  return tokens > 0 && h("small", count(tokens, "token"));
}

/** Without a model, a synthesis has each agent's text under its name. */
function markAgents(prose, agents) {
  for (const heading of prose.querySelectorAll("h2")) {
    if (!agents.includes(heading.textContent)) continue;
    heading.className = "agent";
    heading.prepend(face(heading.textContent));
  }
  return prose;
}

function sources(entries) {
  const item = (given) => {
    // A single agent's metadata is passed through, so an entry may be anything.
    const { source_agent: agent, ...entry } =
      given instanceof Object ? given : { name: plain(given) };
    const fields = { ...entry.metadata, ...entry };
    const first = (...keys) =>
      keys.map((key) => fields[key]).find((value) => value && typeof value === "string");
    const address = ["url", "uri", "link", "source"].map((key) => fields[key]).find(safeUrl);
    const name = first("title", "name", "source", "url", "uri", "link", "id") ?? plain(entry);
    const excerpt = first("snippet", "excerpt", "content", "page_content", "text");
    return h(
      "li",
      link(address, name),
      h("small", ` ${agent ?? ""}`),
      excerpt && h("p", excerpt.slice(0, 300)),
    );
  };
  return h(
    "section.sources",
    { "aria-label": "Sources" },
    h("h3", "Sources"),
    inBatches(h("ol"), entries, 20, item),
  );
}
