// The team with its health in the sidebar, and its example questions on an empty conversation.

import { badge, face, team, tinted } from "./agents.js";
import { getTeam } from "./api.js";
import { $, fill, h } from "./dom.js";

const MAX_EXAMPLES = 6;

export async function loadTeam({ onMention, onExample }) {
  const latest = await getTeam();
  const healthy = latest.agents.filter((agent) => agent.healthy);
  $("health").textContent = `${healthy.length} of ${latest.agents.length} online`;
  // Drawing the same again would take the keyboard's focus away.
  if (JSON.stringify(latest) === JSON.stringify(team)) return;
  const { name, agents } = Object.assign(team, latest);
  $("team-name").textContent = name;
  fill(
    $("team"),
    agents.map((agent) => member(agent, onMention)),
  );
  fill(
    $("faces"),
    agents.slice(0, 8).map((agent) => face(agent.name)),
  );
  fill(
    $("examples"),
    examplesOf(healthy).map((example) => suggestion(example, onExample)),
  );
}

function member({ name, description, healthy, problem }, onMention) {
  const about = healthy ? description : problem || "Not reached yet";
  const health = h("span.dot", { role: "img", "aria-label": healthy ? "online" : "offline" });
  const attributes = {
    title: about,
    "data-healthy": String(healthy),
    onclick: () => onMention(name),
  };
  return h(
    "li",
    h("button.member", attributes, face(name), h("strong", name), health, h("small", about)),
  );
}

/** Every agent's first example comes before any agent's second. */
function examplesOf(agents) {
  const all = agents.flatMap(({ name, examples }) =>
    examples.map((text, rank) => ({ name, text, rank })),
  );
  return all.sort((a, b) => a.rank - b.rank).slice(0, MAX_EXAMPLES);
}

function suggestion({ name, text }, onExample) {
  return tinted(
    h("button.example.card", { onclick: () => onExample(text) }, h("span", text), badge(name)),
    name,
  );
}
