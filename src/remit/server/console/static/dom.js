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

const TONES = {
  good: "completed approved answered accepted allowed done reconciled stored ok earned passed better",
  warning: "waiting pending in_doubt interrupted review edited expired paused degraded credit refund_due inconclusive",
  bad: "failed denied invalid rejected unreadable refused worse unmeasured",
  busy: "running claimed settled",
};

export const tone = (status) => Object.keys(TONES).find((name) => TONES[name].split(" ").includes(status)) ?? "";
export const words = (name) => name.replaceAll("_", " ");
export const badge = (status) => h(`span.badge.${tone(status)}`, words(status));
export const empty = (title, hint) => h("p.state", h("strong", title), hint);
export const stat = (label, value) => h("div.stat", h("span.muted.small", label), h("strong", value));
export const when = (iso) => new Date(iso).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const link = (page, query) => `/console/${page}?${new URLSearchParams(query)}`;
export const count = (number) => number.toLocaleString("en-US");

export function usd(amount) {
  if (amount === null) return "unknown";
  const digits = Number(amount) > 0 && Number(amount) < 1 ? 4 : 2;
  return Number(amount).toLocaleString("en-US", { style: "currency", currency: "USD", maximumFractionDigits: digits });
}

export function facts(pairs) {
  const present = pairs.filter(([, value]) => value !== null && value !== undefined);
  return h("dl.facts", present.map(([name, value]) => [h("dt", name), h("dd.text", value)]));
}

/** `numbers` are the indexes of the columns to align right. */
export function table(columns, rows, numbers = []) {
  const row = (tag, cells) => h("tr", cells.map((cell, n) => h(numbers.includes(n) ? `${tag}.number` : tag, cell)));
  const body = h("tbody", rows.map((cells) => row("td", cells)));
  return h("div.scroll", { tabindex: 0 }, h("table", h("thead", row("th", columns)), body));
}

export function select(label, options, chosen, onchange) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("select", { "aria-label": label, title: label, onchange }, options.map(option));
}

export const errorLine = () => h("p.error", { role: "alert" });

/** A listener that disables its area's buttons while it works, and shows what went wrong. */
export function action(error, work) {
  return async (event) => {
    event?.preventDefault();
    const buttons = [...(error.parentElement?.querySelectorAll("button:enabled") ?? [])];
    buttons.forEach((button) => (button.disabled = true));
    error.textContent = "";
    try {
      await work(event);
    } catch (problem) {
      error.textContent = problem.message;
    } finally {
      buttons.forEach((button) => (button.disabled = false));
    }
  };
}

/** Shows what `read` gives, and again whenever that has changed. It holds still while a form in `area` is in use. */
export async function live(area, read, draw) {
  const error = errorLine();
  let last;
  const refresh = async () => {
    const found = await read();
    if (last !== (last = JSON.stringify(found))) fill(area, error, draw(found, refresh));
    error.textContent = "";
  };
  await refresh();
  const busy = () => document.hidden || area.querySelector("form:focus-within");
  setInterval(() => busy() || refresh().catch((problem) => (error.textContent = problem.message)), 2000);
}

export function parsed(text) {
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw new Error(`That is not JSON. ${cause.message}`, { cause });
  }
}
