const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;

/**
 * The direction of most of a text's words. A browser's `dir="auto"` goes by the first letter,
 * which is wrong for a Hebrew or Arabic sentence that opens with a product's name.
 */
export function directionOf(text) {
  const start = text.slice(0, 1000);
  if (!RIGHT_TO_LEFT.test(start)) return "ltr";
  const words = start.split(/\s+/).filter((word) => /\p{L}/u.test(word));
  const own = words.filter((word) => RIGHT_TO_LEFT.test(word));
  return own.length * 2 >= words.length ? "rtl" : "ltr";
}
