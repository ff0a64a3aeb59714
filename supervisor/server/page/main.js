// Joins the pieces. The address's fragment names the open conversation.

import { team } from "./agents.js";
import { mention, setUpComposer, updateComposer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { $, focusBox, notify, throttled } from "./dom.js";
import { setDrawer } from "./drawer.js";
import { refreshEarlier } from "./earlier.js";
import { loadTeam } from "./roster.js";

const REFRESH = 20_000;

let conversation = null;

const ask = (text) => conversation.send([{ text }]);
const refreshList = throttled(() => refreshEarlier(conversation));

function refreshTeam() {
  return loadTeam({
    onExample(text) {
      ask(text);
      focusBox();
    },
    onMention(name) {
      setDrawer(false);
      mention(name);
    },
  });
}

function update() {
  const { title, turns, isLoading } = conversation;
  $("title").textContent = title || (isLoading ? "" : "New conversation");
  document.title = [title.slice(0, 60), team.name].filter(Boolean).join(" · ");
  $("welcome").hidden = isLoading || turns.length > 0;
  updateComposer(conversation);
  refreshList();
}

function open() {
  conversation?.close();
  notify();
  const [id] = new URLSearchParams(`=${location.hash.slice(1)}`).values();
  conversation = new Conversation(id, update);
  if (id) conversation.load();
  update();
  focusBox();
}

function refresh() {
  if (document.hidden) return;
  refreshTeam().catch(() => ($("health").textContent = "unknown"));
  refreshList();
}

setUpComposer({ onSend: ask, onStop: () => conversation.active?.stop() });
$("skip").onclick = () => $("message").focus();

// The team comes first: it sets the agents' colours, and tells whether a token is needed.
const failure = await refreshTeam().catch((error) => error);
open();
if (failure) notify(`Could not load the team: ${failure.message}`);
addEventListener("hashchange", open);
document.addEventListener("visibilitychange", refresh);
setInterval(refresh, REFRESH);
