// Any JSON value as a tree. A branch is built when it is opened, so size costs nothing.

import { count, h, inBatches } from "./dom.js";
import { isNested, isNumber, stringify } from "./json.js";

const BATCH = 100;
const LONG = 2000;

const sizeOf = (value) => (isNested(value) ? (value.size ?? value.length) : 0);

/** `depth` levels start open. */
export function tree(value, depth) {
  if (!sizeOf(value)) return leaf(value);
  return depth ? children(value, depth - 1) : branch(null, value, 0);
}

/** A string, with its end folded away if it is long. */
export function longText(text, limit = LONG) {
  if (text.length <= limit) return text;
  const pieces = [text.slice(0, limit), ...text.slice(limit).match(/[^]{1,50000}/g)];
  return inBatches(h("span"), pieces, 1, (piece) => piece);
}

function leaf(value) {
  if (typeof value === "string") return h("span.string", longText(value || '""'));
  return h(isNumber(value) ? "span.number" : "span.keyword", stringify(value));
}

function children(value, depth) {
  return inBatches(h(".tree"), [...value.entries()], BATCH, ([key, item]) => {
    const name = h("span.key", `${key}: `);
    return sizeOf(item) ? branch(name, item, depth) : h("div", name, leaf(item));
  });
}

function branch(name, value, depth) {
  const size = count(sizeOf(value), Array.isArray(value) ? "item" : "field");
  const node = h("details", h("summary", name, h("small", size)));
  const build = () =>
    node.children.length === 1 && node.append(children(value, Math.max(depth - 1, 0)));
  node.ontoggle = build;
  node.open = depth > 0 && sizeOf(value) <= 12;
  if (node.open) build();
  return node;
}
