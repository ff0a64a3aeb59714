// Agents' text as safe elements. Three things stand between it and a script: HTML in the text is
// shown as text, DOMPurify keeps only the listed tags, and the server's policy forbids the rest.

import "./vendor/purify.js";
import { Marked } from "./vendor/marked.js";
import { codeBlock } from "./code.js";
import { h, inBatches } from "./dom.js";
import { image, link } from "./links.js";

/** Characters drawn at once. A megabyte of Markdown would hold the page for seconds. */
const PAGE = 50_000;

const marked = new Marked({
  breaks: true,
  tokenizer: {
    html() {},
    // False hands over to marked's own rule: tables have no other way to break a line.
    tag: (source) => (/^<br ?\/?>/i.test(source) ? false : undefined),
  },
  renderer: { checkbox: ({ checked }) => (checked ? "☑ " : "☐ ") },
});

const ALLOWED = {
  ALLOWED_TAGS: `a blockquote br code del em h1 h2 h3 h4 h5 h6 hr img li ol p pre strong
    table tbody td th thead tr ul`.split(/\s+/),
  ALLOWED_ATTR: ["align", "alt", "class", "href", "src", "start"],
  ALLOW_ARIA_ATTR: false,
  ALLOW_DATA_ATTR: false,
  RETURN_DOM_FRAGMENT: true,
};

export function markdown(text) {
  return inBatches(h(".prose"), pages(text), 1, render);
}

function pages(text) {
  const found = [];
  for (let start = 0, end; start < text.length; start = end) {
    const page = text.slice(start, start + PAGE);
    const cuts = ["\n\n", "\n", " "].map((gap) => page.lastIndexOf(gap) + 1);
    end = start + ((page.length === PAGE && cuts.find((cut) => cut > PAGE / 2)) || PAGE);
    found.push(text.slice(start, end));
  }
  return found;
}

function render(text) {
  let body;
  try {
    body = DOMPurify.sanitize(marked.parse(text), ALLOWED);
  } catch {
    return h("p.verbatim", text); // Nested too deeply for the parser.
  }
  // The fragment still belongs to an inert document, where no image loads.
  const each = (selector, change) => body.querySelectorAll(selector).forEach(change);
  each("img", (node) => node.replaceWith(image(node.getAttribute("src") ?? "", node.alt)));
  each("a:not([rel])", (node) =>
    node.replaceWith(link(node.getAttribute("href"), [...node.childNodes])),
  );
  each("pre", (node) => {
    const language = node.firstElementChild?.className.replace("language-", "");
    node.replaceWith(codeBlock(node.textContent.replace(/\n$/, ""), language));
  });
  each("table", (node) => {
    const frame = h(".scroll.card", { tabindex: 0 });
    node.replaceWith(frame);
    frame.append(node);
  });
  return body;
}
