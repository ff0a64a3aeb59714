// A DataPart's value: tables for its rows, and a tree for all the rest.

import { stringify } from "../../model/json.js";
import { tablesOf } from "../../model/rows.js";
import { badge, tint } from "../agents.js";
import { download, h, Pure, tool } from "../ui.js";
import { resultActions } from "./results.js";
import { Table } from "./table.js";
import { tree } from "./tree.js";

/**
 * `agent` colours it, and is named on it if `isNamed`. `result` is the name by which a next question
 * can use it. `depth` levels of the tree start open.
 */
export class Data extends Pure {
  render({ value, title, agent, isNamed, result, depth = 2 }) {
    const { tables, rest } = tablesOf(value);
    const filename = title || result || agent || "data";
    const label = [isNamed && badge(agent), title && h("span", title)];
    const props = { ...(agent && tint(agent)), tabindex: -1 };
    const actions = result && resultActions(result);
    if (tables[0]?.path.length === 0) {
      return h(".data.card", props, h(Table, { table: tables[0], label, filename, actions }));
    }
    const save = () => download(`${filename}.json`, stringify(value, "  "));
    const inner = (table) =>
      h(Table, {
        table,
        label: h("span", table.path.join(" › ")),
        filename: [filename, ...table.path].join("-"),
      });
    return h(
      ".data.card",
      props,
      h(".bar", h("span.label", isNamed || title ? label : "Data"), tool("save", "JSON", save)),
      rest !== undefined && h(".scroll.fields", { tabindex: 0 }, tree(rest, depth)),
      tables.map(inner),
      actions && h(".foot", actions),
    );
  }
}
