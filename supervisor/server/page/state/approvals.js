// The approvals that wait for this person, and what each would send.

import { getApproval, listApprovals, postDecision } from "../net/api.js";
import { reasonOf } from "../net/http.js";
import { clearForms } from "./drafts.js";
import { tellTabs } from "./storage.js";
import { announce, changed, state } from "./store.js";

let latest = 0;

export async function refreshInbox() {
  const own = ++latest;
  const loaded = await listApprovals().then(
    ({ approvals }) => ({ waiting: approvals, problem: "" }),
    (error) => ({ problem: reasonOf(error) }),
  );
  if (own !== latest) return;
  Object.assign(state.inbox, loaded);
  // The one on screen may have been decided by someone else.
  const { screen, id } = state.route;
  const isOpen = screen === "inbox" && state.approvals.get(id)?.approval?.state === "open";
  if (isOpen && !state.inbox.waiting?.some((one) => one.id === id)) loadApproval(id);
  changed();
}

function note(id, fields) {
  state.approvals.set(id, { ...state.approvals.get(id), ...fields });
  changed();
}

export async function loadApproval(id) {
  note(id, { problem: "" });
  try {
    note(id, { approval: await getApproval(id) });
  } catch (error) {
    note(id, { problem: reasonOf(error), isGone: error.status === 404 });
  }
}

/** `decision` is `{approve, reason}`. */
export async function decide(id, decision) {
  if (state.approvals.get(id)?.isDeciding) return;
  note(id, { isDeciding: true, refusal: "" });
  try {
    await postDecision(id, decision);
    clearForms(`approval ${id}`);
    announce(decision.approve ? "Approved." : "Declined.");
  } catch (error) {
    note(id, { refusal: reasonOf(error) });
  }
  await loadApproval(id);
  note(id, { isDeciding: false });
  refreshInbox();
  tellTabs("changed");
}
