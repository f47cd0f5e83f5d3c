// A review's questions and totals. A question that is settled keeps its place, so that nothing below it moves.
import { h, link, plural, shown, table } from "../dom.js";
import { labelOf } from "../problems.js";
import { keyed } from "../updates.js";
import { sentence } from "./documents.js";
import { findingsOf } from "./viewer.js";

// The particular that answers a question about a whole document. For any other rule it is the document's status.
const ANSWERED_BY = {
  type: "unknown_type type_unconfirmed unsupported_form model_failed illegible unreadable encrypted empty too_large",
  year: "year wrong_year",
  currency: "currency",
  recipient: "recipient",
};

export class Questions {
  #seen = new Map();

  update({ questions, documents }) {
    for (const each of this.#seen.values()) each.settled = true;
    for (const { document, field, rule, text, also = [] } of questions) {
      const answer = field ?? Object.keys(ANSWERED_BY).find((name) => ANSWERED_BY[name].split(" ").includes(rule)) ?? "status";
      const key = JSON.stringify([document, answer, rule, document ? null : text]);
      const label = findingsOf(documents.find(({ id }) => id === document) ?? {})[field]?.label ?? labelOf(answer);
      this.#seen.set(key, { key, label, document, documents: [document, ...also], field: answer, text, settled: false });
    }
  }

  get open() {
    return [...this.#seen.values()].filter(({ settled }) => !settled);
  }

  /** The open question before or after a field, in a circle. */
  beside(document, field, step) {
    const all = [...this.#seen.values()].filter((each) => each.document);
    if (step < 0) all.reverse();
    const isHere = (each) => each.documents.includes(document) && each.field === field;
    const place = all.findIndex(isHere);
    return [...all.slice(place + 1), ...all.slice(0, place + 1)].find((each) => !each.settled && !isHere(each));
  }

  draw(desk, signed) {
    const item = ({ document, field, label, text, settled }) => h(settled ? "li.muted" : "li",
      document ? placeLink(desk, document, field, `${label} of ${document}`) : h("strong", "Missing document"), ": ",
      h(settled ? "s" : "span", sentence(text)));
    const { length } = this.open;
    const title = signed ? `Signed with ${plural(length, "open question")}` : length ? `Open questions (${length})` : "No open questions";
    return this.#seen.size > 0 && h("section.card.stack.questions", { "aria-label": "Questions" },
      h("div.row", h("h2.grow", title), desk.canEdit && h("span.muted.small.keys", h("kbd", "j"), " ", h("kbd", "k"), " move · ", h("kbd", "Enter"), " confirms and goes on")),
      h("ol", [...this.#seen.values()].map((each) => keyed(each.key, each, item))));
  }
}

function placeLink(desk, document, field, text) {
  const onclick = (event) => event.metaKey || event.ctrlKey || (event.preventDefault(), desk.go(document, field));
  return h("a.text", { href: link("review", { run: desk.run, document, field: field ?? "" }), onclick }, shown(text));
}

/** Exactly, with its thousands apart. */
const amountOf = ({ value, currency }) => `${value.replace(/\B(?=(\d{3})+(?!\d))(?<!\.\d*)/g, ",")} ${currency}`;

/** The documents in question that no total can say it lacks, since nobody knows where they belong. */
function unplaced({ documents, totals }) {
  const placed = new Set(totals.flatMap(({ left_out = [] }) => left_out));
  const isWhole = ({ status, fields }) => status === "accepted" && Object.values(fields).every((each) => each.status === "accepted");
  return documents.filter((each) => !isWhole(each) && each.status !== "duplicate" && !each.ignored && !placed.has(each.id)).map(({ id }) => id);
}

/** A table for each recipient and year. `lacks(ids)` draws what an incomplete total lacks. */
export function totalTables({ totals }, lacks) {
  const row = ({ label, name, left_out: lacking = [], ...total }) => [
    [shown(label ?? labelOf(name)), lacking.length > 0 && h("p.small", h("span.badge.warning", "incomplete"), lacks?.(lacking))],
    amountOf(total),
  ];
  const groups = Map.groupBy(totals, ({ recipient, year }) => shown([recipient ?? "No recipient", year].filter(Boolean).join(" · ")));
  return [...groups].map(([title, some]) => table([title, "Total"], some.map(row), [1]));
}

export function totals(packet, desk) {
  const links = (ids) => ids.map((id, n) => [n > 0 && (n < ids.length - 1 ? ", " : " and "), placeLink(desk, id, null, id)]);
  const missing = unplaced(packet);
  return h("section.card.flush.totals", { "aria-label": "Totals" },
    packet.totals.length > 0 ? totalTables(packet, (ids) => [" It lacks ", links(ids), "."]) : h("p.muted", "Nothing is added up yet."),
    missing.length > 0 && h("p.small", h("span.badge.warning", "incomplete"), " The totals lack what is in question in ", links(missing), "."));
}
