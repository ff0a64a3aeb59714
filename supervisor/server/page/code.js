// A block of code, coloured by the few rules that most languages share.

import { copyButton, download, h, tool } from "./dom.js";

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

export function codeBlock(text, language, filename) {
  const isCut = text.length > SHOWN;
  const save = () => download(filename || "code.txt", text);
  return h(
    ".code.card",
    h(
      ".bar",
      h("span.label", filename || language || "text", isCut && " (the start; download for all)"),
      copyButton(text),
      (filename || isCut) && tool("save", "Download", save),
    ),
    h("pre", { tabindex: 0 }, h("code", coloured(text.slice(0, SHOWN), language))),
  );
}

function coloured(text, language) {
  if (!language || /^(te?xt|plain|markdown|csv)/.test(language) || text.length > COLOURED)
    return text;
  const pieces = [];
  let at = 0;
  for (const found of text.matchAll(/diff|patch/.test(language) ? DIFF : TOKENS)) {
    const kind = Object.keys(found.groups).find((name) => found.groups[name]);
    pieces.push(text.slice(at, found.index), h(`span.${kind}`, found[0]));
    at = found.index + found[0].length;
  }
  return [pieces, text.slice(at)];
}
