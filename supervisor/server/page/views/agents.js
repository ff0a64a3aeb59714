// How an agent looks wherever it is named.

import { state } from "../state/store.js";
import { h } from "./ui.js";

// Far apart, and clear of the red that means failure.
const HUES = [262, 165, 62, 325, 215, 125, 295, 190, 92, 352];

/** The props that give an element an agent's colour. A tool has its agent's. */
export function tint(name) {
  const { agents } = state.team;
  let index = agents.findIndex((agent) => agent.name === name);
  if (index < 0) index = agents.findIndex((agent) => name.startsWith(`${agent.name}.`));
  if (index < 0) index = [...name].reduce((sum, letter) => sum + letter.codePointAt(0), 0);
  return { class: "tinted", style: { "--hue": String(HUES[index % HUES.length]) } };
}

// The letter is drawn by CSS, so that it is not copied or searched with the text.
export const face = (name) =>
  h("span.face", { ...tint(name), "aria-hidden": true, "data-letter": [...name][0] });

export const badge = (name) => h("span.agent", face(name), h("span", name));
