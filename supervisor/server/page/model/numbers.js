// Numbers in data, whether an agent sent them as JSON numbers or, as money often is, as strings.

import { Exact, isNumber } from "./json.js";

// A leading zero marks a code, such as a postcode, and an exponent a hash such as "12e4567".
const DECIMAL = /^-?(0|[1-9]\d*)(\.\d+)?$/;

export const isNumeric = (value) =>
  isNumber(value) || (typeof value === "string" && DECIMAL.test(value));

export const toDouble = (value) => Number(value instanceof Exact ? value.text : value);

/** Order two numeric values that are the same as doubles, by their digits. */
export function compareDigits(a, b) {
  const texts = [String(a), String(b)];
  if (texts[0] === texts[1] || !texts.every((text) => DECIMAL.test(text))) return 0;
  const halves = texts.map((text) => text.split("."));
  const places = Math.max(...halves.map(([, fraction = ""]) => fraction.length));
  const [x, y] = halves.map(([whole, fraction = ""]) =>
    BigInt(whole + fraction.padEnd(places, "0")),
  );
  return (x > y) - (x < y);
}
