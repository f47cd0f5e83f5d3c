// Everything on a page is built here, from nodes and text. No string is ever parsed as HTML.

const SVG = new Set(["svg", "rect", "line", "text", "title"]);

/** `h("a.button", {href}, "Open")`. The attributes are optional, and an `on...` one is a listener. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(children[0]?.constructor === Object ? children.shift() : {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const HIDDEN = /(?![\n\t])[\p{Cc}\p{Zl}\p{Zp}\p{Cf}\p{Default_Ignorable_Code_Point}\u2800]/gu;

/** A value as text, with the characters that could disguise it spelt out. */
export function shown(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value ?? null, null, 2);
  return text.replace(HIDDEN, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);
}

/** A text for one line. The mark keeps a number that was cut from reading as a smaller one. */
export const shortened = (text) => shown(text.length > 300 ? `${text.slice(0, 300)}…` : text);

const TONES = {
  good: "completed approved answered accepted allowed done reconciled stored ok earned passed better",
  warning: "waiting pending in_doubt interrupted review edited expired paused degraded credit refund_due inconclusive",
  bad: "failed denied invalid rejected unreadable refused worse unmeasured",
  busy: "running claimed settled",
};

export const tone = (status) => Object.keys(TONES).find((name) => TONES[name].split(" ").includes(status)) ?? "";
export const words = (name) => name.replaceAll("_", " ");
export const badge = (status) => h(`span.badge.${tone(status)}`, words(status));
/** A name in a table. A long address may break, so that it leaves room for the other columns. */
export const person = (name) => name && h("div.text.person", shown(name));
export const empty = (title, hint) => h("p.state", h("strong", title), hint);
export const stat = (label, value) => h("div.stat", h("span.muted.small", label), h("strong", value));
export const when = (iso) => new Date(iso).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const link = (page, query) => `/console/${page}?${new URLSearchParams(query)}`;
export const count = (number) => number.toLocaleString("en-US");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const shortId = (id) => h("span.mono", { title: id }, `…${id.slice(-6)}`);

/** Only all shows as 100%, and only none as 0%. */
export const percent = (share) => `${share > 0 && share < 1 ? Math.min(99, Math.max(1, Math.round(share * 100))) : share * 100}%`;

export function usd(amount, digits = Number(amount) > 0 && Number(amount) < 1 ? 4 : 2) {
  if (amount === null) return "unknown";
  return Number(amount).toLocaleString("en-US", { style: "currency", currency: "USD", maximumFractionDigits: digits });
}

export function facts(pairs) {
  const present = pairs.filter(([, value]) => value !== null && value !== undefined);
  return h("dl.facts", present.map(([name, value]) => [h("dt", name), h("dd.text", value)]));
}

/**
 * `numbers` are the indexes of the columns to align right. A row is its cells, or what `wrap` makes a <tr> from. On a phone
 * a row of more than three columns becomes a block, with each value beside its column's name.
 */
export function table(columns, rows, numbers = [], wrap = (cells, draw) => draw(cells)) {
  const name = (n) => (typeof columns[n] === "string" ? columns[n] : null);
  const row = (tag) => (cells) => h("tr", cells.map((cell, n) => h(numbers.includes(n) ? `${tag}.number` : tag, { "data-label": name(n) }, h("div", cell))));
  const body = h("tbody", rows.map((each) => wrap(each, row("td"))));
  return h("div.scroll", { tabindex: 0 }, h(columns.length > 3 ? "table.wide" : "table", h("thead", row("th")(columns)), body));
}

export function select(label, options, chosen, onchange) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("select", { "aria-label": label, title: label, onchange }, options.map(option));
}

export const errorLine = () => h("p.error", { role: "alert" });

/** Makes a button ignore presses for a moment: it has just been pressed, or has just come under the pointer. */
export function rest(button) {
  button.ariaDisabled = "true";
  const wake = () => (button.ariaDisabled = null);
  setTimeout(wake, 600);
  button.form?.addEventListener("input", wake, { once: true }); // What is typed since makes it a new request.
}

/** JSON as a value. A number too long for JavaScript keeps its digits, so that nobody sees or sends a rounded one. */
export function parsed(text) {
  const exact = (_, value, { source } = {}) => (typeof value === "number" && /^-?\d{16,}$/.test(source) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value);
  try {
    return JSON.parse(text, /(^|[:,[])\s*-?\d{16}/.test(text) ? exact : undefined);
  } catch (cause) {
    const line = /line (\d+)/.exec(cause.message)?.[1];
    throw new Error(`That is not JSON. Check the quotes, commas and brackets${line ? ` near line ${line}` : ""}.`, { cause });
  }
}
