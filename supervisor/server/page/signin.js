// The bearer token, and the dialog that asks for it.

import { $ } from "./dom.js";
import { recall, remember } from "./session.js";

const dialog = $("sign-in");
let asking = null;

export const token = () => recall("token");

/** Ask for a token. All the requests that were refused wait for the same answer. */
export function signIn() {
  asking ??= new Promise((resolve) => {
    $("refused").textContent = token() ? "That token was not accepted." : "";
    dialog.showModal();
    dialog.onclose = () => {
      const typed = $("token").value.trim();
      // Nothing works without a token, so there is nothing to dismiss the dialog to.
      if (!typed || !$("token").validity.valid) return dialog.showModal();
      remember("token", typed);
      $("token").value = "";
      $("sign-out").hidden = false;
      asking = null;
      resolve();
    };
  });
  return asking;
}

$("sign-out").hidden = !token();
$("sign-out").onclick = () => {
  remember("token", null);
  remember("unsent", null);
  history.replaceState(null, "", location.pathname);
  location.reload();
};
