// The team as last heard of, and how an agent looks wherever it is named.

import { h } from "./dom.js";

export const team = { name: "", agents: [] };

// Far apart, and clear of the red that means failure.
const HUES = [262, 165, 62, 325, 215, 125, 295, 190, 92, 352];

/** Give an element an agent's colour. */
export function tinted(node, name) {
  let index = team.agents.findIndex((agent) => agent.name === name);
  if (index < 0) index = [...name].reduce((sum, letter) => sum + letter.codePointAt(0), 0);
  node.style.setProperty("--hue", HUES[index % HUES.length]);
  node.classList.add("tinted");
  return node;
}

// The letter is drawn by CSS, so that it is not copied or searched with the text.
export const face = (name) =>
  tinted(h("span.face", { "aria-hidden": "true", "data-letter": [...name][0] }), name);

export const badge = (name) => h("span.agent", face(name), h("span", name));
