// Rows as a table that sorts, pages, charts and downloads. Only one page is ever in the document.

import { chart } from "./chart.js";
import { count, download, fill, h, tool } from "./dom.js";
import { Exact, isNested, isNumber, plain, stringify } from "./json.js";
import { longText, tree } from "./tree.js";

const PAGE = 15;
const MAX_COLUMNS = 100;
const collator = new Intl.Collator(undefined, { numeric: true });

/** The columns of a list of objects, in the order first seen. Null for any other value. */
export function columnsOf(value) {
  if (!Array.isArray(value) || !value.every((row) => row instanceof Map)) return null;
  const columns = new Set();
  for (const row of value) for (const key of row.keys()) columns.add(key);
  return columns.size && columns.size <= MAX_COLUMNS ? [...columns] : null;
}

export function table({ rows, columns }, label, filename) {
  const numeric = columns.filter(
    (name) =>
      rows.some((row) => isNumber(row.get(name))) &&
      rows.every((row) => isNumber(row.get(name) ?? 0)),
  );
  const align = (name) => (numeric.includes(name) ? "right" : undefined);
  let [shown, page, sortedBy, direction] = [rows, 0, null, 0];
  let plot = null;

  const heads = columns.map((name) =>
    h("th", { scope: "col", align: align(name) }, h("button", { onclick: () => sort(name) }, name)),
  );
  const body = h("tbody");
  const range = h("span", { role: "status" });
  const previous = tool(null, "Previous", () => turnTo(page - 1));
  const next = tool(null, "Next", () => turnTo(page + 1));
  const grid = h(
    ".scroll",
    { tabindex: 0 },
    h("table", { "aria-label": filename }, h("thead", h("tr", heads)), body),
  );
  const chartButton = tool("chart", "Chart", toggleChart);
  chartButton.setAttribute("aria-pressed", false);

  function turnTo(wanted) {
    const last = Math.ceil(rows.length / PAGE) - 1;
    page = Math.min(Math.max(wanted, 0), last);
    const slice = shown.slice(page * PAGE, (page + 1) * PAGE);
    const line = (row) =>
      h(
        "tr",
        columns.map((name) => h("td", { align: align(name) }, cell(row.get(name)))),
      );
    fill(body, slice.map(line));
    range.textContent = `${page * PAGE + 1}–${page * PAGE + slice.length} of ${rows.length.toLocaleString("en")}`;
    // A button that became `disabled` would drop the keyboard's focus.
    previous.setAttribute("aria-disabled", page === 0);
    next.setAttribute("aria-disabled", page === last);
  }

  /** Ascending, then descending, then as the agent gave them. */
  function sort(name) {
    direction = sortedBy !== name || !direction ? 1 : direction === 1 ? -1 : 0;
    sortedBy = name;
    shown = direction ? sorted(rows, name, direction) : rows;
    for (const head of heads) head.removeAttribute("aria-sort");
    if (direction)
      heads[columns.indexOf(name)].setAttribute(
        "aria-sort",
        direction > 0 ? "ascending" : "descending",
      );
    plot?.draw(shown);
    turnTo(0);
  }

  function toggleChart() {
    plot?.node.remove();
    plot = plot ? null : chart(columns, numeric);
    plot?.draw(shown);
    if (plot) grid.before(plot.node);
    chartButton.setAttribute("aria-pressed", Boolean(plot));
  }

  turnTo(0);
  return h(
    ".table",
    h(
      ".bar",
      h("span.label", label, h("small", count(rows.length, "row"))),
      numeric.length > 0 && rows.length > 1 && chartButton,
      tool("save", "CSV", () => download(`${filename}.csv`, csv(shown, columns))),
      tool("save", "JSON", () => download(`${filename}.json`, stringify(shown, "  "))),
    ),
    grid,
    rows.length > PAGE && h(".pager", range, previous, next),
  );
}

function cell(value) {
  if (isNested(value)) return tree(value, 0);
  if (value === null) return h("small", "null");
  const text = plain(value);
  return text.length > 24 && !isNumber(value) ? h(".wrap", longText(text, 400)) : text;
}

/** Numbers come before text, and empty cells last in either direction. */
function sorted(rows, name, direction) {
  const keyed = rows.map((row) => {
    const value = row.get(name) ?? null;
    if (value === null) return { row, rank: 2 };
    if (isNumber(value)) return { row, rank: 0, key: value instanceof Exact ? value.value : value };
    return { row, rank: 1, key: plain(value) };
  });
  // A BigInt and a double compare exactly, though they cannot be subtracted.
  const compare = (a, b) =>
    a.rank === 1 ? collator.compare(a.key, b.key) : (a.key > b.key) - (a.key < b.key);
  return keyed.sort((a, b) => a.rank - b.rank || direction * compare(a, b)).map(({ row }) => row);
}

function csv(rows, columns) {
  const lines = [columns, ...rows.map((row) => columns.map((name) => row.get(name)))];
  // The byte order mark is how Excel knows that it is UTF-8.
  return `\ufeff${lines.map((line) => line.map(csvCell).join() + "\r\n").join("")}`;
}

function csvCell(value) {
  if (value === undefined || value === null) return "";
  if (isNumber(value) || typeof value === "boolean") return String(value);
  // A spreadsheet runs text that starts like a formula, unless an apostrophe comes first.
  const text = plain(value).replace(/^(?=[\t\r\n]|\s*[=+\-@＝＋－＠])/, "'");
  return `"${text.replaceAll('"', '""')}"`;
}
