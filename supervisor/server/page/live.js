// Text that is still arriving.

import { fill, h, throttled, tool } from "./dom.js";
import { markdown } from "./markdown.js";

/** Characters drawn while it grows, so that a long stream costs no more than a short one. */
const TAIL = 30_000;

export class LiveText {
  text = "";
  #paint = throttled(() => this.#draw());

  constructor(node, render = markdown) {
    Object.assign(this, { node, render });
  }

  set(text) {
    this.text = text;
    this.#paint();
  }

  append(text) {
    this.set(this.text + text);
  }

  #draw(whole = false) {
    const { node, text } = this;
    const isAtEnd = node.scrollHeight - node.scrollTop - node.clientHeight < 24;
    if (whole || text.length <= TAIL) {
      fill(node, text && this.render(text));
    } else {
      // The tail may begin inside a code block, so it cannot be read as Markdown.
      const all = tool(null, "Show from the start", () => this.#draw(true));
      fill(node, all, h("p.verbatim", "…", text.slice(-TAIL)));
    }
    if (isAtEnd && !whole) node.scrollTop = node.scrollHeight;
  }
}
