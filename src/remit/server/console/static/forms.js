// Forms drawn from JSON Schema. Every field is `{node, read}`, and one that nobody changed gives back exactly what it got.
import { errorLine, fill, h, parsed, shown } from "./dom.js";
import { decimal, fromCents, inCents } from "./numbers.js";
import { labelOf } from "./problems.js";

const MAX_DEPTH = 8;
const isObject = (value) => Object.getPrototypeOf(value ?? 0) === Object.prototype;
let hints = 0;

/**
 * The fields for `schema`, filled from `value`, with raw JSON one click away. Put `node` in a <form>. `read()` gives the
 * value, or focuses the field at fault and throws an Error for a person. With no schema, the value's own shape is used.
 */
export function schemaForm(schema, value, { label = "Value", raw = true } = {}) {
  const root = schema ?? {};
  const asFields = (given) => field(root, given, { root, name: "", label, required: true, depth: 0 });
  let [current, isRaw] = [asFields(value), false];
  const [area, error] = [h("div", current.node), errorLine()];
  const toggle = h("button.quiet.small", { type: "button", onclick: () => {
    try {
      const now = current.read(true);
      isRaw = !isRaw;
      current = isRaw ? json(now ?? {}, { label: `${label} as JSON`, required: true }) : asFields(now);
      fill(area, current.node);
      [toggle.textContent, error.textContent] = [isRaw ? "Edit as a form" : "Edit as JSON", ""];
    } catch (problem) {
      error.textContent = problem.message;
    }
  } }, "Edit as JSON");
  const read = () => {
    const found = current.read(false);
    if ((resolve(root, root).type === "object" || isObject(value)) && !isObject(found)) throw new Error('Write the values by name, between braces, as in {"name": "value"}.');
    return found;
  };
  return { node: h("div.fields.stack", area, raw && h("div", toggle), error), read };
}

/** Follows references, and folds "or null" into `nullable`. */
function resolve(schema, root, hops = 0) {
  if (!isObject(schema) || hops > MAX_DEPTH) return {};
  const { $ref, allOf, anyOf, oneOf, ...own } = schema;
  const under = (inner, more) => ({ ...resolve(inner, root, hops + 1), ...own, ...more });
  if ($ref) return under($ref.split("/").slice(1).reduce((found, part) => found?.[part], root), { title: own.title });
  if (allOf?.length === 1) return under(allOf[0]);
  const choices = anyOf ?? oneOf ?? (Array.isArray(own.type) ? own.type.map((type) => ({ type })) : null);
  if (!choices) return "const" in own ? { ...own, enum: [own.const] } : own;
  delete own.type;
  const real = choices.filter(({ type }) => type !== "null");
  const nullable = real.length < choices.length;
  if (real.length === 1) return under(real[0], { nullable });
  // Pydantic writes a Decimal as a number or a string.
  if (real.length === 2 && real[0].type === "number" && real[1].type === "string") return under(real[0], { nullable, exact: true });
  return { ...own, nullable, mixed: true };
}

const typeOf = (value) => (Array.isArray(value) ? "array" : JSON.isRawJSON?.(value) ? "number" : value === null ? "null" : typeof value);

function field(given, value, place) {
  const schema = resolve(given, place.root);
  const type = schema.type ?? (schema.mixed ? null : schema.properties ? "object" : typeOf(value));
  place = { ...place, schema, hint: schema.description };
  const fits = value == null || typeOf(value) === type?.replace("integer", "number") || (schema.exact && typeof value === "string");
  if (schema.enum) return choice(schema.enum, value, place);
  if (!type || !fits || place.depth > MAX_DEPTH) return json(value, place);
  if (type === "boolean") return place.required && !schema.nullable ? checkbox(value, place) : choice([true, false], value, place);
  if (type === "object" && (schema.properties || Object.keys(value ?? {}).length)) return group(value, place);
  if (type === "array" && !schema.prefixItems && (schema.items || value?.length)) return items(value, place);
  return ({ string: text, number, integer: number }[type] ?? json)(value, place);
}

/** One labelled input. `parse` turns its text into a value. `read(true)` lets a needed value be missing. */
function single(input, value, { label, hint, required, schema = {} }, parse, note) {
  const first = input.value;
  const about = (hint || note) && h("span.muted.small", { id: `hint-${++hints}` }, hint && h("span.text", `${shown(hint)} `), note);
  input.setAttribute("aria-label", label);
  if (about) input.setAttribute("aria-describedby", about.id);
  if (required && !schema.nullable) input.ariaRequired = "true";
  const read = (draft) => {
    input.ariaInvalid = null;
    try {
      if (input.validity.badInput) throw new Error("Finish this, or clear it.");
      if (value !== undefined && input.value === first && (value !== null || schema.nullable || !required)) return value;
      if (input.value.trim()) return parse(input.value);
      if (schema.nullable && (required || value !== undefined)) return null;
      if (typeof value === "string" && schema.type === "string" && !schema.format && !schema.enum && !schema.minLength) return input.value;
      if (required && !draft) throw new Error("Fill this in.");
    } catch (cause) {
      input.ariaInvalid = "true";
      input.focus();
      throw new Error(`${label}: ${cause.message}`, { cause });
    }
  };
  return { node: h("div.field", h("label", h("span", label, !required && h("span.muted.small", " (optional)")), input), about), read };
}

const usual = ({ default: value }) => (value == null || value === "" ? null : `${shown(value)}, unless you say`);

function text(value, place) {
  const { format, minLength = 0, maxLength = Infinity, pattern } = place.schema;
  const isDate = format === "date" && (!value || /^\d{4}-\d\d-\d\d$/.test(value));
  if (format === "date-time" && !value) {
    const zone = `In your time zone, ${Intl.DateTimeFormat().resolvedOptions().timeZone}.`;
    return single(h("input", { type: "datetime-local" }), value, place, (typed) => new Date(typed).toISOString(), zone);
  }
  const long = /[\n\r]/.test(value ?? "") || value?.length > 80 || (!value && /^(body|content|message|prompt|text)$/.test(place.name));
  const input = long ? h("textarea", { rows: Math.min(12, (value ?? "").split("\n").length + 2) }, value)
    : h("input", { type: isDate ? "date" : "text", value, placeholder: usual(place.schema), inputmode: { email: "email", uri: "url" }[format] });
  return single(input, value, place, (typed) => {
    const length = [...typed].length;
    if (length < minLength) throw new Error(`Write at least ${minLength} characters.`);
    if (length > maxLength) throw new Error(`Write at most ${maxLength} characters.`);
    if (pattern && !matches(pattern, typed)) throw new Error(`That is not in the form that this takes${place.schema.examples ? `, such as ${shown(place.schema.examples[0])}` : ""}.`);
    return typed;
  });
}

function matches(pattern, typed) {
  try {
    return new RegExp(pattern, "u").test(typed);
  } catch {
    return true; // A pattern in another dialect is left to the server.
  }
}

function number(value, place) {
  const { type, exact, minimum, maximum, exclusiveMinimum: above, exclusiveMaximum: below } = place.schema;
  const cents = inCents(place.name) || /\bin cents\b/i.test(place.hint ?? "");
  const read = (typed) => decimal(typed, cents ? `${place.name} cents` : place.name);
  const input = h("input", { inputmode: "decimal", value: value == null ? null : shown(value), placeholder: usual(place.schema) });
  const echo = cents && h("span");
  const tell = () => {
    try {
      echo.textContent = `${read(input.value)} cents, which is ${fromCents(read(input.value))}.`;
    } catch {
      echo.textContent = "In cents, or with a sign, as in $10.50.";
    }
  };
  if (cents) (input.addEventListener("input", tell), tell());
  return single(input, value, place, (typed) => {
    const digits = read(typed);
    const found = Number(digits);
    if (type === "integer" && /\.\d*[1-9]/.test(digits)) throw new Error("Write a whole number.");
    if (found < minimum || found <= above) throw new Error(found < minimum ? `The least is ${minimum}.` : `It must be more than ${above}.`);
    if (found > maximum || found >= below) throw new Error(found > maximum ? `The most is ${maximum}.` : `It must be less than ${below}.`);
    return exact ? digits : parsed(digits);
  }, echo);
}

function choice(options, value, place) {
  const all = value == null || options.includes(value) ? options : [value, ...options];
  const name = (option) => (typeof option === "boolean" ? (option ? "Yes" : "No") : shown(option));
  const blank = place.required ? "Choose…" : place.schema.default == null ? "Not set" : `${name(place.schema.default)}, unless you say`;
  const input = h("select", h("option", { value: "" }, blank), all.map((option, n) => h("option", { value: n, selected: option === value }, name(option))));
  return single(input, value, place, (n) => all[n]);
}

function checkbox(value, { label, hint }) {
  const input = h("input", { type: "checkbox", checked: value === true });
  return { node: h("div.field", h("label.row", input, label), hint && h("span.muted.small.text", shown(hint))), read: () => input.checked };
}

function json(value, place) {
  const written = value === undefined ? "" : JSON.stringify(value, null, 2);
  const input = h("textarea.mono", { rows: Math.min(16, written.split("\n").length + 1), spellcheck: "false" }, written);
  return single(input, value, place, parsed, place.schema && "Written as JSON.");
}

/** A title that only restates the name, as generated ones do, adds nothing. */
function titleOf(name, schema) {
  const title = schema?.title;
  return typeof title === "string" && title.toLowerCase() !== labelOf(name).toLowerCase() ? title : labelOf(name);
}

const framed = ({ label, hint, depth }, ...children) =>
  depth ? h("fieldset.stack", h("legend", label), hint && h("p.muted.small.text", shown(hint)), children) : h("div.stack", children);

function group(value, place) {
  const { properties = {}, required = [], additionalProperties, nullable } = place.schema;
  const optional = place.depth > 0 && (!place.required || nullable);
  const area = h("div.stack");
  let fields = null;
  const show = (open) => {
    const names = [...new Set([...Object.keys(properties), ...Object.keys(value ?? {})])];
    fields = open && names.map((name) => [name, field(Object.hasOwn(properties, name) ? properties[name] : additionalProperties, value && Object.hasOwn(value, name) ? value[name] : undefined, {
      root: place.root, name, label: shown(titleOf(name, properties[name])), required: required.includes(name) || !Object.hasOwn(properties, name), depth: place.depth + 1 })]);
    fill(area, fields && (fields.length ? fields.map(([, each]) => each.node) : h("p.muted", "There is nothing to fill in.")),
      optional && h("div", h("button.small", { type: "button", onclick: () => show(!open) }, `${open ? "Leave out" : "Add"} ${place.label.toLowerCase()}`)));
  };
  show(!optional || value != null);
  const read = (draft) => fields ? Object.fromEntries(fields.map(([name, each]) => [name, each.read(draft)]).filter(([, found]) => found !== undefined))
    : nullable && (place.required || value !== undefined) ? null : undefined;
  return { node: framed(place, area), read };
}

function items(value, place) {
  const { minItems = 0, maxItems = Infinity } = place.schema;
  const [area, rows] = [h("div.stack"), new Set()];
  const noun = place.schema.items?.title && shown(place.schema.items.title);
  let made = 0;
  const add = (given) => {
    const label = `${noun ?? place.label} ${++made}`;
    const each = field(place.schema.items, given, { ...place, label, required: true, depth: place.depth + 1 });
    const remove = () => (rows.delete(each), row.remove(), more.focus());
    const row = h("div.item-row", each.node, h("button.quiet.small", { type: "button", "aria-label": `Remove ${label}`, onclick: remove }, "Remove"));
    rows.add(each);
    return area.appendChild(row);
  };
  const more = h("button.small", { type: "button", onclick: () => add().querySelector("input, textarea, select")?.focus() },
    noun ? `Add ${noun.toLowerCase()}` : `Add to ${place.label.toLowerCase()}`);
  (value ?? Array.from({ length: place.required ? Math.min(minItems, 10) : 0 })).forEach((each) => add(each));
  const read = (draft) => {
    if (!rows.size && value == null && (!place.required || place.schema.nullable)) return place.required ? null : value;
    if (!draft && (rows.size < minItems || rows.size > maxItems)) throw new Error(`${place.label}: Give at ${rows.size < minItems ? `least ${minItems}` : `most ${maxItems}`}.`);
    return [...rows].map((each) => each.read(draft)).filter((found) => found !== undefined);
  };
  return { node: framed(place, area, h("div", more)), read };
}
