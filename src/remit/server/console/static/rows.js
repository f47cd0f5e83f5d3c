// What the lists of the admin, usage and services pages share.
import { action } from "./actions.js";
import { errorLine, h } from "./dom.js";

export const SEARCH = { name: "q", label: "Search" };

/** One page for `list`, out of everything that a route gave. */
export function pageOf(all, params, key, text) {
  const words = (params.get("q") ?? "").toLowerCase().split(/\s+/);
  const found = all.filter((item) => words.every((word) => text(item).toLowerCase().includes(word)));
  const first = found.findIndex((item) => String(key(item)) === params.get("before")) + 1;
  return found.slice(first, first + Number(params.get("limit")));
}

/** A row's buttons, from `{label: work}`, with one line for their outcome. `about` names the row for a screen reader. */
export function buttons(about, works) {
  const line = errorLine();
  const button = ([label, work]) => work && h("button.small", { "aria-label": `${label}: ${about}`, onclick: action(line, work) }, label);
  return h("div.row.actions", Object.entries(works).map(button), line);
}
