// A DataPart's value: tables for its rows, and a tree for all the rest.

import { download, h, tool } from "./dom.js";
import { stringify } from "./json.js";
import { columnsOf, table } from "./table.js";
import { tree } from "./tree.js";

const MAX_TABLES = 12;
const MAX_DEPTH = 3;

/** `owner` makes the badge of the agent that it came from, where that is not plain already. */
export function dataView(value, { title, owner, filename = title || "data" }) {
  const tables = [];
  const rest = takeRows(value, [], tables);
  const save = () => download(`${filename}.json`, stringify(value, "  "));
  const label = [owner?.(), title && h("span", title)];
  if (tables[0]?.path.length === 0) {
    return h(".data.card", table(tables[0], label, filename));
  }
  return h(
    ".data.card",
    h(".bar", h("span.label", owner || title ? label : "Data"), tool("save", "JSON", save)),
    rest !== undefined && h(".scroll.fields", tree(rest, 2)),
    tables.map((found) =>
      table(found, h("span", found.path.join(" › ")), [filename, ...found.path].join("-")),
    ),
  );
}

/** Move each list of rows into `tables`. Returns what is left, or undefined if nothing is. */
function takeRows(value, path, tables) {
  const columns = tables.length < MAX_TABLES && columnsOf(value);
  if (columns) return void tables.push({ path, columns, rows: value });
  if (!(value instanceof Map) || !value.size || path.length === MAX_DEPTH) return value;
  const rest = [...value]
    .map(([key, item]) => [key, takeRows(item, [...path, key], tables)])
    .filter(([, item]) => item !== undefined);
  return rest.length ? new Map(rest) : undefined;
}
