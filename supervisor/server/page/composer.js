// The message box, with `@` completion of agents' names.

import { badge, team } from "./agents.js";
import { $, fill, h } from "./dom.js";

const box = $("message");
const menu = $("mentions");
let matches = [];
let chosen = 0;
let canSend = false;

/** `onSend(text)` resolves to whether the message was taken. */
export function setUpComposer({ onSend, onStop }) {
  $("composer").onsubmit = async (event) => {
    event.preventDefault();
    const text = box.value.trim();
    if (!text || !canSend) return;
    write("");
    if (!(await onSend(text)) && !box.value) write(text);
  };
  $("stop").onclick = () => {
    onStop();
    box.focus();
  };
  box.oninput = box.onclick = changed;
  box.onkeydown = onKey;
  box.onblur = () => offer([]);
}

export function updateComposer(conversation) {
  const { active } = conversation;
  canSend = conversation.canSend;
  box.placeholder = active?.asking ? `Reply to ${active.asking}…` : "Ask the team…";
  $("stop").hidden = !active;
  $("send").hidden = Boolean(active) && !canSend;
  $("send").disabled = !canSend || !box.value.trim();
}

export function mention(name) {
  const before = box.value.slice(0, box.selectionStart);
  insert(`${/\S$/.test(before) ? " " : ""}@${name} `, box.selectionStart);
}

function write(text) {
  box.value = text;
  changed();
}

function insert(text, from) {
  box.focus();
  box.setRangeText(text, from, box.selectionEnd, "end");
  changed();
}

/** What follows an `@` that stands alone before the caret, if there is one. */
const typedName = () =>
  /(?:^|[\s([{,;])@([\p{L}\p{N}_.-]*)$/u.exec(box.value.slice(0, box.selectionStart))?.[1];

function changed() {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
  $("send").disabled = !canSend || !box.value.trim();
  const typed = typedName()?.toLowerCase();
  const place = (agent) => agent.name.toLowerCase().indexOf(typed);
  const found = typed === undefined ? [] : team.agents.filter((agent) => place(agent) >= 0);
  offer(found.sort((a, b) => place(a) - place(b)));
}

function offer(agents, index = 0) {
  [matches, chosen] = [agents, index];
  const option = (agent, at) => {
    // On mousedown, since a click would come after the box had lost its focus and closed the list.
    const onmousedown = (event) => {
      event.preventDefault();
      complete(agent);
    };
    const attributes = {
      id: `mention-${at}`,
      role: "option",
      "aria-selected": String(at === chosen),
      onmousedown,
    };
    return h("li", attributes, badge(agent.name), h("small", agent.description));
  };
  fill(menu, agents.map(option));
  menu.hidden = !agents.length;
  menu.children[chosen]?.scrollIntoView({ block: "nearest" });
  if (agents.length) box.setAttribute("aria-activedescendant", `mention-${chosen}`);
  else box.removeAttribute("aria-activedescendant");
}

function complete(agent) {
  insert(`${agent.name} `, box.selectionStart - typedName().length);
}

function onKey(event) {
  if (event.isComposing || event.shiftKey) return;
  const isOpen = matches.length > 0 && typedName() !== undefined;
  const step = { ArrowDown: 1, ArrowUp: matches.length - 1 }[event.key];
  if (isOpen && step !== undefined) offer(matches, (chosen + step) % matches.length);
  else if (isOpen && (event.key === "Enter" || event.key === "Tab")) complete(matches[chosen]);
  else if (matches.length && event.key === "Escape") offer([]);
  else if (event.key === "Enter") $("composer").requestSubmit();
  else return;
  event.preventDefault();
}
