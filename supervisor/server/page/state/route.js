// The address's fragment names what is open: `#ID`, `#/shared/OWNER/ID` or `#/approvals/ID`.

const encode = encodeURIComponent;

export const threadLink = (id, owner) =>
  owner ? `#/shared/${encode(owner)}/${encode(id)}` : `#${encode(id)}`;
export const inboxLink = (id) => (id ? `#/approvals/${encode(id)}` : "#/approvals");

export function routeOf(hash) {
  // Unlike decodeURIComponent, this takes a stray "%" as it is.
  const decode = (text) => new URLSearchParams(`v=${text.replace(/[+&]/g, encode)}`).get("v");
  const [start, screen, first = "", second = ""] = hash.slice(1).split("/").map(decode);
  if (!start && screen === "approvals") return { screen: "inbox", id: first };
  if (!start && screen === "shared") return { screen: "thread", id: second, owner: first };
  return { screen: "thread", id: decode(hash.slice(1)) };
}
