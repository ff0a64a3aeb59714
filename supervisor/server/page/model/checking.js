// Checks a form's value against its schema, and words each problem for the field that has it.

import { Validator } from "../vendor/json-schema/validator.js";
import { flattened } from "./fields.js";
import { loose, plain, stringify } from "./json.js";

const TYPES = {
  integer: "a whole number",
  number: "a number",
  array: 'a JSON list, such as ["a", "b"]',
  object: 'a JSON object, such as {"a": 1}',
};
export const EXAMPLES = {
  "date-time": "2026-01-31T09:30:00Z",
  date: "2026-01-31",
  time: "09:30:00Z",
  duration: "PT30M",
  email: "name@example.com",
  uri: "https://example.com",
  url: "https://example.com",
};
const WORDS = {
  type: (_, { type }) => TYPES[type] && `Enter ${TYPES[type]}.`,
  format: (rule) => `Enter a valid ${rule}${EXAMPLES[rule] ? `, such as ${EXAMPLES[rule]}` : ""}.`,
  const: (rule) => (rule === "true" ? "This must be ticked." : `This must be ${rule}.`),
  pattern: (rule) => `This must match the pattern ${rule}`,
  minimum: (rule) => `Enter ${rule} or more.`,
  maximum: (rule) => `Enter ${rule} or less.`,
  exclusiveMinimum: (rule) => `Enter more than ${rule}.`,
  exclusiveMaximum: (rule) => `Enter less than ${rule}.`,
  multipleOf: (rule) => `Enter a multiple of ${rule}.`,
  minLength: (rule) => `Use at least ${rule} characters.`,
  maxLength: (rule) => `Use at most ${rule} characters.`,
  minItems: (rule) => `Give at least ${rule}.`,
  maxItems: (rule) => `Give at most ${rule}.`,
};
/** Errors that only say that an error follows further in. */
const OUTER = ["$ref", "properties", "items", "prefixItems", "allOf", "anyOf", "oneOf", "if"];

/** A message for each field's id that has a problem. */
export function problemsOf(schema, form, value) {
  const errors = errorsOf(schema, value).filter(({ error }) => !error.endsWith('"null".'));
  const inner = errors.filter(({ keyword }) => !OUTER.includes(keyword));
  const fields = flattened(form);
  const problems = new Map();
  for (const error of inner.length ? inner : errors.slice(-1)) {
    const missing = /(?:required property|does not have) "(.*)"\.$/s.exec(error.error)?.slice(1);
    const path = [...pathOf(error.instanceLocation), ...(missing ?? [])];
    const own = fields.findLast((field) => field.path.every((key, at) => key === path[at]));
    const isOwn = own.path.length === path.length;
    const message = isOwn && (missing ? "This is required." : worded(error, own));
    if (!problems.has(own.id)) problems.set(own.id, message || error.error);
  }
  return problems;
}

function worded({ keyword }, field) {
  const rule = field.schema.get(keyword);
  return rule !== undefined && WORDS[keyword]?.(plain(rule), field);
}

const pathOf = (pointer) =>
  pointer
    .split("/")
    .slice(1)
    .map((key) => decodeURI(key).replaceAll("~1", "/").replaceAll("~0", "~"));

function errorsOf(schema, value) {
  const text = stringify(schema);
  const draft = /"exclusiveM(in|ax)imum":(true|false)/.test(text) ? "4" : "2020-12";
  try {
    return new Validator(JSON.parse(text, usable), draft, false).validate(loose(value)).errors;
  } catch {
    return []; // The schema itself is broken, so the agent must be the judge.
  }
}

/** Adapts or leaves out each rule that cannot be checked here, so that the others still are. */
function usable(key, rule) {
  if (typeof rule !== "string") return rule;
  if (key === "$ref") return rule.startsWith("#") ? rule : undefined;
  // The validator's "url" refuses private addresses, which are the usual ones for a team.
  if (key === "format") return rule === "url" ? "uri" : rule;
  return key === "pattern" ? [rule, fromPython(rule)].find(compiles) : rule;
}

/** Python allows a backslash before any mark, and a hyphen after a class such as `\w`. */
const fromPython = (pattern) =>
  pattern
    .replace(/\\([^A-Za-z\d])/gu, (_, mark) => `\\u{${mark.codePointAt(0).toString(16)}}`)
    .replace(/(\\[wds])-/g, "$1\\u{2d}")
    .replaceAll("(?P<", "(?<")
    .replaceAll("\\A", "^")
    .replace(/\\z/gi, "$$");

function compiles(pattern) {
  try {
    return Boolean(new RegExp(pattern, "u"));
  } catch {
    return false;
  }
}
