// Addresses that agents give. None is fetched until the user asks, and then in a tab of its own.

import { h, icon } from "../ui.js";

/** The address, if it is absolute and of a harmless kind. */
export function safeUrl(address) {
  try {
    const url = new URL(address);
    return ["http:", "https:", "mailto:"].includes(url.protocol) ? url : null;
  } catch {
    return null;
  }
}

/** A link, or only its words if the address is not safe. */
export function link(address, content, classes = "") {
  const href = safeUrl(address)?.href;
  const props = { href, title: href, target: "_blank", rel: "noopener noreferrer" };
  return href ? h(`a${classes}`, props, content) : h(`span${classes}`, content);
}

/** An image that came with the answer, or a link to one that is elsewhere. */
export function image(address, name) {
  // In an <img> an SVG runs no script and loads nothing, and a data: URL never has our origin.
  if (/^data:image\//i.test(address)) return h("img", { src: address, alt: name || "Image" });
  const host = safeUrl(address)?.host;
  const note = host ? `Open image from ${host}` : address.slice(0, 300);
  return link(address, [icon("image"), h("span", name || "Image"), h("small", note)], ".file");
}
