// Any JSON value as a tree. A branch is built when it is opened, so size costs nothing.

import { directionOf } from "../../model/direction.js";
import { isNested, isNumber, stringify } from "../../model/json.js";
import { Batches, Component, count, h, longText } from "../ui.js";

const BATCH = 100;

const sizeOf = (value) => (isNested(value) ? (value.size ?? value.length) : 0);

/** `depth` levels start open. */
export function tree(value, depth) {
  if (!sizeOf(value)) return leaf(value);
  return depth ? children(value, depth - 1) : h(Branch, { value, depth: 0 });
}

function leaf(value) {
  if (typeof value !== "string") {
    return h(isNumber(value) ? "span.number" : "span.keyword", stringify(value));
  }
  return h("span.string", { dir: directionOf(value) }, longText(value || '""'));
}

function children(value, depth) {
  const draw = ([key, item]) => {
    const name = h("span.key", h("bdi", String(key)), ": ");
    return sizeOf(item) ? h(Branch, { name, value: item, depth }) : h("div", name, leaf(item));
  };
  return h(".tree", h(Batches, { items: [...value.entries()], size: BATCH, draw }));
}

class Branch extends Component {
  render({ name, value, depth }, { open = depth > 0 && sizeOf(value) <= 12 }) {
    const size = count(sizeOf(value), Array.isArray(value) ? "item" : "field");
    return h(
      "details",
      { open, onToggle: ({ target }) => this.setState({ open: target.open }) },
      h("summary", name, h("small", size)),
      open && children(value, Math.max(depth - 1, 0)),
    );
  }
}
