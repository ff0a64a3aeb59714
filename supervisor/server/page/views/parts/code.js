// A block of code, coloured by the few rules that most languages share.

import { Copy, download, h, longText, tool } from "../ui.js";

const SHOWN = 200_000;
const COLOURED = 20_000;

const KEYWORDS = `as async await break case catch class const continue def elif else except export
  false False fn for from func function if import in let new nil None null package raise return
  self struct switch throw true True try type var while with yield FROM JOIN SELECT WHERE`;
const TOKENS = new RegExp(
  [
    String.raw`(?<comment>(?:^|\s)(?:#|//|-- ).*)`,
    String.raw`(?<string>"(?:\\.|[^"\\\n])*"|\B'(?:\\.|[^'\\\n])*')`,
    String.raw`(?<number>\b\d[\d_.]*\b)`,
    String.raw`(?<keyword>\b(?:${KEYWORDS.split(/\s+/).join("|")})\b)`,
  ].join("|"),
  "gm",
);
const DIFF = /(?<added>^\+.*)|(?<removed>^-.*)|(?<comment>^@@.*)/gm;

export function codeBlock(text, language, name) {
  const filename = name?.includes(".") ? name : `${name || "code"}.txt`;
  return h(
    ".code.card",
    { dir: "ltr" },
    h(
      ".bar",
      h("span.label", h("span", name || language || "text"), name && h("small", language)),
      h(Copy, { text }),
      (name || text.length > SHOWN) && tool("save", "Download", () => download(filename, text)),
    ),
    h("pre", { tabindex: 0 }, h("code", coloured(text, language))),
  );
}

function coloured(text, language) {
  if (!language || /^(te?xt|plain|markdown|csv)/.test(language) || text.length > COLOURED) {
    return longText(text, SHOWN);
  }
  const pieces = [];
  let at = 0;
  for (const found of text.matchAll(/diff|patch/.test(language) ? DIFF : TOKENS)) {
    const kind = Object.keys(found.groups).find((name) => found.groups[name]);
    pieces.push(text.slice(at, found.index), h(`span.${kind}`, found[0]));
    at = found.index + found[0].length;
  }
  return [pieces, text.slice(at)];
}
