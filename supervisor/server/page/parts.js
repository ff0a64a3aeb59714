// One A2A part as an element: text, code, data, an image or a file.

import { badge, tinted } from "./agents.js";
import { codeBlock } from "./code.js";
import { dataView } from "./data.js";
import { count, download, h, icon } from "./dom.js";
import { image, link, safeUrl } from "./links.js";
import { markdown } from "./markdown.js";

function mediaType(part) {
  const declared = part.mediaType || part.metadata?.mimeType;
  return typeof declared === "string" ? declared.split(";")[0].trim().toLowerCase() : "";
}

const isProse = (part) =>
  "text" in part &&
  !part.filename &&
  ["", "text", "text/plain", "text/markdown"].includes(mediaType(part));

export const textOf = (parts = []) =>
  parts
    .filter(isProse)
    .map((part) => part.text)
    .join("\n\n");

export function partView(part) {
  const type = mediaType(part);
  const agent = part.metadata?.source_agent;
  // Every supervisor's answer is called final_result, so that name says nothing.
  const named = String(part.metadata?.artifact_name ?? "");
  const name = part.filename || (named === "final_result" ? "" : named);
  if (isProse(part)) return markdown(part.text);
  if ("text" in part) return codeBlock(part.text, type.replace(/^.*\/(x-)?/, ""), part.filename);
  if ("data" in part) {
    const view = dataView(part.data, { title: name || (type !== "application/json" && type) });
    return typeof agent === "string" ? tinted(view, agent) : view;
  }
  return "raw" in part ? rawFile(part.raw, type, name) : linkedFile(part.url ?? "", type, name);
}

/** A synthesis's `{agent: data}`, agent by agent. A count above one means a list of values. */
export function mergedView({ data, metadata: { counts } }) {
  return [...data].flatMap(([agent, own]) =>
    (counts[agent] > 1 ? own : [own]).map((value) =>
      tinted(dataView(value, { owner: () => badge(agent), filename: agent }), agent),
    ),
  );
}

function rawFile(raw, type, name) {
  // ProtoJSON allows either alphabet, with or without padding.
  const base64 = raw.replaceAll("-", "+").replaceAll("_", "/").replace(/[\s=]/g, "");
  const filename =
    name || `file.${/\/(\w{1,5})(\+|$)/.exec(type)?.[1].replace("plain", "txt") ?? "bin"}`;
  const save = () => {
    const text = atob(base64);
    download(
      filename,
      new Uint8Array(text.length).map((_, at) => text.charCodeAt(at)),
    );
  };
  const about = [type, size(Math.floor(base64.length * 0.75))].filter(Boolean).join(" · ");
  return h(
    "figure",
    /^image\/[\w.+-]+$/.test(type) && image(`data:${type};base64,${base64}`, name),
    h("button.file", { onclick: save }, icon("save"), h("span", filename), h("small", about)),
  );
}

function linkedFile(url, type, name) {
  const inline = /^data:([^;,]*)[^,]*;base64,/i.exec(url);
  if (inline) return rawFile(url.slice(inline[0].length), type || inline[1].toLowerCase(), name);
  if (type.startsWith("image/")) return h("figure", image(url, name));
  const safe = safeUrl(url);
  const words = [
    h("span", name || safe?.pathname.split("/").pop() || "File"),
    h("small", safe?.host ?? url),
  ];
  return h("figure", link(url, [icon("link"), words], ".file"));
}

function size(bytes) {
  if (bytes < 1000) return count(bytes, "byte");
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}
