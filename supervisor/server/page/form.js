// A form in an agent's question: a JSON Schema, or CAIPE's `input_fields`.

import { h } from "./dom.js";
import { Exact, parseData, plain, stringify } from "./json.js";

const MAX_DEPTH = 5;
const INPUT_TYPES = { email: "email", uri: "url", url: "url", date: "date", password: "password" };
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;

const map = (value) => (value instanceof Map ? value : new Map());
const list = (value) => (Array.isArray(value) ? value : []);
const words = (value) => (typeof value === "string" ? value : "");

/**
 * The form that a part's data describes, or null. `onReply` gets the reply's parts.
 * It starts disabled, since its question may have been answered already.
 */
export function formView(data, onReply) {
  const inputFields = list(
    map(data).get("input_fields") ?? map(map(data).get("metadata")).get("input_fields"),
  );
  const schema = inputFields.length
    ? schemaOfFields(data, inputFields.map(map))
    : [data, ...["schema", "form", "requestedSchema"].map((key) => map(data).get(key))].find(
        (candidate) => map(map(candidate).get("properties")).size,
      );
  if (!schema) return null;
  const fields = group(schema, schema, true, 0);
  const onsubmit = (event) => {
    event.preventDefault();
    const values = fields.read();
    onReply([inputFields.length ? { text: asLines(values) } : { data: values }]);
  };
  const title = words(schema.get("title"));
  const submit = h("button.button.primary", "Send reply");
  return h(
    "form.form",
    { onsubmit, "aria-label": title || "Reply" },
    h(
      "fieldset",
      { disabled: true },
      title && h("legend", title),
      note(schema.get("description")),
      fields.nodes,
      submit,
    ),
  );
}

function schemaOfFields(data, fields) {
  const object = (entries) => new Map(Object.entries(entries));
  const nameOf = (field) => plain(field.get("field_name"));
  const property = (field) => {
    const kind = field.get("field_type");
    const choices = list(field.get("field_values"));
    const many = kind === "multiselect" && choices.length > 0;
    return object({
      type: many ? "array" : ["boolean", "number"].includes(kind) ? kind : "string",
      format: kind,
      title: field.get("field_label"),
      description: field.get("field_description"),
      default: field.get("default_value"),
      enum: many || kind === "boolean" ? [] : choices,
      items: object({ enum: choices }),
    });
  };
  return object({
    title: data.get("input_title"),
    description: data.get("input_description"),
    properties: new Map(fields.map((field) => [nameOf(field), property(field)])),
    required: fields.filter((field) => field.get("required")).map(nameOf),
  });
}

function asLines(values) {
  const line = (value) =>
    [value]
      .flat()
      .map(plain)
      .join(", ")
      .replace(/[\r\n]+/g, " ");
  return [...values].map(([name, value]) => `${name}: ${line(value)}`).join("\n") || "OK";
}

const note = (text) => words(text) && h("small", text);

/** An object's fields. Here and below, `read` gives undefined for what was left empty. */
function group(schema, root, isNeeded, depth) {
  const required = isNeeded ? list(schema.get("required")) : [];
  const fields = [...map(schema.get("properties"))].map(([name, own]) => [
    name,
    field(name, resolved(map(own), root), root, required.includes(name), depth),
  ]);
  const read = () => {
    const values = fields
      .map(([name, own]) => [name, own.read()])
      .filter(([, value]) => value !== undefined);
    return values.length || isNeeded ? new Map(values) : undefined;
  };
  return { nodes: fields.map(([, own]) => own.node), read };
}

/** A schema with its local `$ref` followed, and "this or null" taken as "this". */
function resolved(schema, root) {
  const options = list(schema.get("anyOf") ?? schema.get("allOf")).filter(
    (own) => map(own).get("type") !== "null",
  );
  if (options.length === 1) schema = new Map([...map(options[0]), ...schema]);
  const [start, ...path] = words(schema.get("$ref")).split("/");
  if (start !== "#") return schema;
  return new Map([...map(path.reduce((inner, key) => map(inner).get(key), root)), ...schema]);
}

function choicesOf(schema) {
  const names = list(schema.get("enumNames"));
  const titled = list(schema.get("oneOf") ?? schema.get("anyOf"))
    .map(map)
    .filter((own) => own.has("const"));
  return titled.length
    ? titled.map((own) => [own.get("const"), plain(own.get("title") ?? own.get("const"))])
    : list(schema.get("enum")).map((value, index) => [value, plain(names[index] ?? value)]);
}

function field(name, schema, root, required, depth) {
  const type = [schema.get("type")].flat().find((own) => own !== "null");
  const initial = schema.get("default") ?? undefined;
  const title = [
    words(schema.get("title")) || name,
    required && type !== "boolean" && h("i", { "aria-hidden": "true" }, " *"),
  ];
  const about = note(schema.get("description"));
  const choices = choicesOf(schema);
  const several = type === "array" ? choicesOf(resolved(map(schema.get("items")), root)) : [];
  const isGroup = map(schema.get("properties")).size && depth < MAX_DEPTH;
  if (isGroup || several.length) {
    const { nodes, read } = isGroup
      ? group(schema, root, required, depth + 1)
      : checkboxes(several, list(initial), required);
    return { node: h("fieldset.field", h("legend", title), about, nodes), read };
  }
  if (type === "boolean") {
    const box = h("input", { type: "checkbox", checked: initial === true });
    return { node: h("label.check", box, h("span", title), about), read: () => box.checked };
  }
  const { input, read } = choices.length ? select(choices, initial) : typed(type, schema, initial);
  input.required = required;
  return {
    node: h("label.field", h("span", title), about, input),
    read: () => (input.value === "" ? undefined : read()),
  };
}

function checkboxes(choices, initial, required) {
  const boxes = choices.map(([value]) =>
    h("input", { type: "checkbox", checked: initial.includes(value) }),
  );
  const chosen = () => choices.filter((_, index) => boxes[index].checked).map(([value]) => value);
  const check = () =>
    boxes[0].setCustomValidity(required && !chosen().length ? "Choose at least one." : "");
  check();
  return {
    nodes: h(
      ".options",
      { onchange: check },
      boxes.map((box, index) => h("label.check", box, choices[index][1])),
    ),
    read: () => (chosen().length ? chosen() : undefined),
  };
}

function select(choices, initial) {
  const options = choices.map(
    ([value, name], index) =>
      new Option(name, index, false, stringify(value) === stringify(initial)),
  );
  const input = h("select", new Option("Choose…", ""));
  const chosen = options.findIndex((option) => option.selected);
  input.append(...options);
  input.selectedIndex = chosen + 1;
  return { input, read: () => choices[input.value][0] };
}

function typed(type, schema, initial) {
  const value = plain(initial);
  const rule = (key) => schema.get(key) ?? undefined;
  if (type === "number" || type === "integer") {
    const step = rule("multipleOf") ?? (type === "integer" ? 1 : "any");
    const input = h("input", {
      type: "number",
      value,
      step,
      min: rule("minimum"),
      max: rule("maximum"),
    });
    return {
      input,
      read: () => (NUMBER.test(input.value) ? new Exact(input.value) : input.valueAsNumber),
    };
  }
  if (type === "array" || type === "object") {
    const input = h(
      "textarea",
      { rows: 3, placeholder: type === "array" ? '["a JSON list"]' : '{"a JSON": "object"}' },
      value,
    );
    input.oninput = () => {
      try {
        input.setCustomValidity("");
        if (input.value) parseData(input.value);
      } catch {
        input.setCustomValidity("Write this as JSON.");
      }
    };
    return { input, read: () => parseData(input.value) };
  }
  const input = h("input", {
    type: INPUT_TYPES[rule("format")] ?? "text",
    value,
    minlength: rule("minLength"),
    maxlength: rule("maxLength"),
    // A schema's pattern may match anywhere, and an input's must match it all.
    pattern: rule("pattern") && `.*(?:${rule("pattern")}).*`,
  });
  return { input, read: () => input.value };
}
