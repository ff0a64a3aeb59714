// Small helpers for building the page. Strings always become text, never markup.

export const $ = (id) => document.getElementById(id);

const kept = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** An element, as in `h("a.button", {href}, "Open")`. Children that are false or empty are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  if (classes.length) node.className = classes.join(" ");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value !== undefined && value !== false)
      node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...kept(rest));
  return node;
}

export const fill = (node, ...children) => node.replaceChildren(...kept(children));

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const icon = (name) =>
  svg("svg", { class: "icon", "aria-hidden": true }, svg("use", { href: `#i-${name}` }));

export const tool = (name, label, onclick) =>
  h("button.tool", { type: "button", onclick }, name && icon(name), h("span", label));

export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** Tell a screen reader. Only milestones are announced, never text as it streams. */
export function announce(text) {
  const line = h("p", text);
  $("announcer").append(line);
  setTimeout(() => line.remove(), 20_000);
}

/** Show a problem above the message box, or clear it. */
export function notify(text = "") {
  $("notice").textContent = text;
}

export function focusBox() {
  // On a touch screen it would raise the keyboard over the answer.
  if (!matchMedia("(pointer: coarse)").matches) $("message").focus();
}

/** Save a file. Its type is always opaque, so the browser cannot run it as a page of ours. */
export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function copyButton(text) {
  const button = tool("copy", "Copy", async () => {
    button.lastChild.textContent = (await copy(text)) ? "Copied" : "Not copied";
    button.focus();
    setTimeout(() => (button.lastChild.textContent = "Copy"), 1500);
  });
  return button;
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // On plain HTTP there is no clipboard API.
    const area = document.body.appendChild(h("textarea.unseen", text));
    area.select();
    const copied = document.execCommand("copy");
    area.remove();
    return copied;
  }
}

/** A function that has `paint` run soon. Slow painting is done less often, to leave time for input. */
export function throttled(paint) {
  let timer = 0;
  let pause = 0;
  return () => {
    timer ||= setTimeout(() => {
      timer = 0;
      const start = performance.now();
      paint();
      pause = Math.max(40, (performance.now() - start) * 8);
    }, pause);
  };
}

/** Put `items` into `parent` a batch at a time, with a button for the next batch. */
export function inBatches(parent, items, size, draw, from = 0) {
  const end = from + size;
  parent.append(...items.slice(from, end).map(draw));
  if (end < items.length) {
    const more = tool("plus", "Show more", () => {
      more.remove();
      inBatches(parent, items, size, draw, end);
      parent.querySelector(":scope > .tool")?.focus({ preventScroll: true });
    });
    parent.append(more);
  }
  return parent;
}
