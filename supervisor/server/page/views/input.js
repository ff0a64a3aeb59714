// Rules for the keyboard and the pointer that hold on the whole page, whatever is drawn.

import { $ } from "./ui.js";

/** The element that last had the focus, then its ancestors. */
let trail = [];
let lastKey = Number.NEGATIVE_INFINITY;

export function guardInput() {
  addEventListener("focusin", (event) => {
    trail = event.composedPath().filter((node) => node instanceof Element);
  });
  addEventListener("pointerdown", () => {
    trail = trail[0] === document.activeElement ? trail : [];
  });
  addEventListener("input", () => {
    lastKey = performance.now();
  });
  const watched = {
    subtree: true,
    childList: true,
    attributeFilter: ["hidden", "disabled", "open"],
  };
  new MutationObserver(keepFocus).observe(document.body, watched);
  ignoreStraySecondClicks();
}

/** Whether something was typed in the last `milliseconds` in a field that still has the focus. */
export const isTyping = (milliseconds) =>
  performance.now() - lastKey < milliseconds && Boolean(document.activeElement.value);

export function focusBox() {
  // On a touch screen it would raise the keyboard over the answer.
  if (!matchMedia("(pointer: coarse)").matches) $("message")?.focus();
}

const isUsable = (node) =>
  node?.isConnected && !node.matches(":disabled") && node.checkVisibility();

/** When what has the focus goes away, the focus passes to the nearest thing that stays. */
function keepFocus() {
  const [last] = trail;
  const { activeElement } = document;
  if (!last || isUsable(last) || (activeElement !== last && activeElement !== document.body))
    return;
  const heirs = [last.id && $(last.id), ...trail.slice(1).map(heirIn), $("message"), $("title")];
  trail = [];
  heirs.find((node) => node && isUsable(node))?.focus({ preventScroll: true });
}

function heirIn(ancestor) {
  if (ancestor.matches("details")) return ancestor.querySelector("summary");
  if (ancestor.id === "composer") return $("message");
  return ancestor.matches("[tabindex], dialog") ? ancestor : null;
}

/** A double click's first half may put another control, such as Stop, under its second. */
function ignoreStraySecondClicks() {
  let first = null;
  const check = (event) => {
    const control = event.target.closest?.("button, a");
    if (event.detail < 2) first = control;
    else if (control && control !== first) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  addEventListener("mousedown", check, true);
  addEventListener("click", check, true);
}
