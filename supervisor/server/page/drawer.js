// At phone width the sidebar is a drawer over the conversation.

import { $ } from "./dom.js";

export function setDrawer(isOpen) {
  if (isOpen === document.body.classList.contains("drawer")) return;
  document.body.classList.toggle("drawer", isOpen);
  document.querySelector("main").inert = isOpen;
  $("menu").setAttribute("aria-expanded", isOpen);
  $(isOpen ? "close" : "menu").focus();
}

$("menu").onclick = () => setDrawer(true);
$("close").onclick = $("scrim").onclick = () => setDrawer(false);
$("sidebar").onclick = (event) => void (event.target.closest("a") && setDrawer(false));
$("sidebar").onkeydown = (event) => void (event.key === "Escape" && setDrawer(false));
matchMedia("(max-width: 820px)").addEventListener("change", () => setDrawer(false));
