// Starts the page, opens what the address names, and keeps it fresh.

import { loadApproval, refreshInbox } from "./state/approvals.js";
import { refreshConversations } from "./state/conversations.js";
import { restoreDrafts } from "./state/drafts.js";
import { restoreOutbox } from "./state/outbox.js";
import { routeOf } from "./state/route.js";
import { refreshTeam, startSession } from "./state/session.js";
import { onNews } from "./state/storage.js";
import { onChange, state, update } from "./state/store.js";
import { closeThread, openThread, refreshThread } from "./state/thread.js";
import { draw } from "./views/app.js";
import { guardInput } from "./views/input.js";

const REFRESH = 20_000;
/** For a shared conversation or the inbox, where the news comes from other people. */
const WATCH = 2500;

function open() {
  const { screen, id, owner } = routeOf(location.hash);
  const route = { screen, id, owner: owner === state.team.callerId ? undefined : owner };
  if (screen === "thread") openThread(id, route.owner);
  else closeThread();
  if (screen === "inbox" && id) loadApproval(id);
  refreshConversations();
  refreshInbox();
  update({ route, notice: "", dialog: null, isDrawerOpen: false });
}

function refresh() {
  if (document.hidden || state.gate) return;
  refreshConversations();
  refreshThread();
  refreshInbox();
}

function refreshAll() {
  if (!document.hidden && !state.gate) refreshTeam();
  refresh();
}

function watch() {
  if (document.hidden || state.gate) return;
  if (state.route.owner) refreshThread();
  if (state.route.screen === "inbox") refreshInbox();
}

onChange(draw);
guardInput();
startSession();

// Nothing that the tab remembers is shown or sent until the server has said who this is.
await refreshTeam();
while (!state.team) {
  await new Promise((resolve) => setTimeout(resolve, WATCH));
  await refreshTeam();
}
restoreDrafts();
restoreOutbox();
open();

addEventListener("hashchange", open);
document.addEventListener("visibilitychange", refreshAll);
onNews((news) => news === "changed" && refresh());
setInterval(refreshAll, REFRESH);
setInterval(watch, WATCH);
