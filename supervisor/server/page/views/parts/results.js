// Taking a result into the next question.

import { attachResult, draftQuery } from "../../state/drafts.js";
import { $, h, tool } from "../ui.js";

export function resultActions(name) {
  const then = (act) => () => {
    act(name);
    $("message").focus();
  };
  return h(
    ".uses",
    tool("clip", "Use in next question", then(attachResult)),
    tool("query", "Query", then(draftQuery), { title: `Query ${name} with SQL` }),
  );
}
