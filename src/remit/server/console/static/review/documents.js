// A document's card. Its rows stay as the packet changes, so that what is typed in one outlives a correction to another.
import { action } from "../actions.js";
import { errorLine, fill, h, rest, shown } from "../dom.js";
import { artifactUrl } from "../pictures.js";
import { labelOf } from "../problems.js";
import { keyed } from "../updates.js";
import { findingsOf } from "./viewer.js";

const PARTICULARS = ["type", "issuer", "recipient", "year", "currency", "status"];
const STATUSES = { accepted: "Count it", duplicate: "Leave out: a duplicate", ignored: "Leave out: not relevant" };
const TICKS = { yes: "Ticked", no: "Not ticked" };

export const sentence = (text) => shown(text).replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".");

/** `desk` has `run`, `canEdit`, `boxes`, `has(document, field)`, `select(document, field)`, `view(document)` and `correct(document, field, value, row)`. */
export function documentCard(document, packet, questions, desk) {
  const asked = questions.filter((each) => each.documents.includes(document.id));
  const row = (field, data) => keyed(field, { ...data, editable: desk.canEdit }, (first) => fieldRow(document.id, field, first, desk));
  const finding = (field, { label, value, status, problem, evidence, crop }, more) =>
    row(field, { label, value, crop, open: status !== "accepted" && !isLeftOut(document), note: problem?.text ?? evidence.join("; "), ...more });
  const amount = ([field, found]) => finding(field, found, { unit: document.currency });
  const detail = ([field, found]) => {
    const options = desk.boxes[document.type]?.find(({ name }) => name === field)?.tick ? TICKS : undefined;
    return finding(field, found, { options, words: true });
  };
  const particular = (field) => {
    const own = asked.filter((each) => each.field === field);
    const options = { type: packet.types.names, status: STATUSES }[field];
    const value = field === "status" && document.ignored ? "ignored" : document[field];
    return row(field, { value, options, words: true, open: own.length > 0, note: own.map(({ text }) => text).join("; ") });
  };
  const [tone, status] = statusOf(document, asked);
  const boxes = (desk.boxes[document.type] ?? []).filter(({ name, each }) => each || !(name in findingsOf(document)));
  const about = [packet.types.names[document.type], document.issuer, document.year].filter(Boolean).join(" · ");
  return h("details.card.document", { open: asked.length > 0 || packet.documents.length <= 5, "data-document": document.id },
    h("summary", { onclick: () => desk.select(document.id) },
      h("span.row", h("span.grow", h("strong.text", shown(document.id)), " ", h("span.muted.small", shown(about))), h(`span.badge.${tone}`, status))),
    Object.entries(document.fields).map(amount),
    Object.entries(document.details ?? {}).map(detail),
    desk.canEdit && boxes.length > 0 && keyed("another box", boxes, () => anotherBox(document.id, boxes, desk)),
    h("details.particulars", { open: asked.some(({ field }) => PARTICULARS.includes(field)) }, h("summary.muted.small", "Type, parties, year, currency and status"), PARTICULARS.map(particular)),
    h("button.small.on-phone", { onclick: () => desk.view(document.id) }, "See the page"));
}

const isLeftOut = ({ ignored, status }) => ignored || status === "duplicate";

/** It is green only if all of it is in the totals. */
function statusOf(document, asked) {
  if (isLeftOut(document)) return ["", document.ignored ? "left out" : "duplicate"];
  if (document.status === "unreadable") return ["bad", "unreadable"];
  if (document.status !== "accepted") return ["warning", "not counted"];
  const counted = Object.values(document.fields).map(({ status }) => status === "accepted");
  if (counted.includes(false)) return ["warning", counted.includes(true) ? "partly counted" : "not counted"];
  return asked.length ? ["warning", "in question"] : ["good", "accepted"];
}

/** For a box that is filled on the page, and was not read. It stays as `boxes` change, since adding one changes them. */
function anotherBox(document, boxes, desk) {
  const LINES = { line: "Line number", state: "State", code: "Code" };
  const [error, line, amount] = [errorLine(), h("input", { size: 8, hidden: true }), h("input.number", { size: 10, "aria-label": "Amount", placeholder: "Amount" })];
  const onchange = () => {
    const { each, tick } = boxes[box.selectedIndex - 1] ?? {};
    amount.placeholder = amount.ariaLabel = tick === undefined ? "Amount" : tick ? "yes or no" : "What it says";
    Object.assign(line, { hidden: !each, value: "", placeholder: LINES[each] ?? "Caption", ariaLabel: LINES[each] ?? "Caption" });
  };
  const box = h("select", { "aria-label": "Box", onchange });
  const update = (now) => {
    const chosen = box.value;
    boxes = now;
    fill(box, h("option", { value: "" }, "Choose a box…"), boxes.map(({ name, label }) => h("option", { value: name }, label)));
    box.selectedIndex = boxes.findIndex(({ name }) => name === chosen) + 1;
  };
  const onsubmit = action(error, async () => {
    if (!box.value || !amount.value.trim()) throw new Error("Choose a box, and type what is in it.");
    const key = line.value.trim().replace(/[^\w-]+/g, "_");
    const field = [box.value, /^(State|Code)$/.test(line.placeholder) ? key.toUpperCase() : key].filter(Boolean).join(".");
    if (desk.has(document, field)) throw new Error("This document has that box already. Correct it above.");
    const entry = () => JSON.stringify([line.value, amount.value]);
    const [sent, added] = [entry(), box.value];
    await desk.correct(document, field, amount.value, form);
    if (entry() !== sent || ![added, ""].includes(box.value)) return; // The next one has been begun meanwhile.
    form.reset();
    onchange();
  });
  const form = h("form.row.entered", { onsubmit, onfocusin: () => desk.select(document) }, box, line, amount, h("button", "Add"), error);
  form.unconfirmed = () => amount.value && shown(`${box.selectedOptions[0].text} of ${document}: you typed ${amount.value}, and did not add it.`);
  update(boxes);
  return Object.assign(h("details.particulars", h("summary.muted.small", "Add a box that was not read"), form), { update });
}

function fieldRow(document, field, first, desk) {
  const [error, note, unit, crop] = [errorLine(), h("span.small.note"), h("span.muted.small.unit"), h("div.on-phone")];
  const name = first.label ?? labelOf(field);
  const label = `${name} of ${document}`;
  const input = first.options
    ? h("select", { "aria-label": label }, h("option", { value: "" }, "Choose…"), Object.entries(first.options).map(([value, text]) => h("option", { value }, text)))
    : h("input", { "aria-label": label, autocomplete: "off", placeholder: "unknown", class: first.words ? null : "number" });
  const confirm = h("button", { "aria-label": `Confirm ${label}` }, "Confirm");
  let [data, stored, sent] = [first, "", null];
  const isEdited = () => data.editable && input.value !== (sent ?? stored);
  const draw = () => {
    node.classList.toggle("asked", data.open);
    note.classList.toggle("unconfirmed", isEdited());
    note.textContent = isEdited() ? `Not confirmed yet. The packet has ${shown(stored) || "nothing"}.` : sent !== null ? "Saving…" : data.note && sentence(data.note);
  };
  const onsubmit = action(error, async () => {
    if (!data.editable) return;
    if (!input.value.trim()) throw new Error(first.options ? "Choose one first." : "Type the value first.");
    sent = input.value;
    draw();
    try {
      await desk.correct(document, field, sent, node);
      if (input.value === sent) input.value = stored;
    } finally {
      sent = null;
      draw();
    }
  });
  const onkeydown = (event) => {
    if (event.key === "Enter" && event.target === input) (event.preventDefault(), event.repeat || node.requestSubmit(confirm));
    if (event.key === "Escape") (input.value = stored), (error.textContent = ""), draw(), node.focus();
  };
  const node = h("form.value", { tabindex: -1, "data-field": field, onsubmit, onkeydown, oninput: draw, onfocusin: () => desk.select(document, field) },
    h("span.name", shown(name), note), h("span.row.entry", input, unit, confirm), crop, error);
  node.update = (now) => {
    const value = String((now.options && !Object.hasOwn(now.options, now.value) ? null : now.value) ?? "");
    if (input.value === stored || !now.editable) input.value = value;
    if (now.crop !== data.crop || now === first) fill(crop, now.crop && h("img", { loading: "lazy", src: artifactUrl(desk.run, now.crop), alt: `${label}, as printed` }));
    [data, stored, unit.textContent, confirm.hidden] = [now, value, now.unit ?? "", !now.editable];
    input[first.options ? "disabled" : "readOnly"] = !now.editable;
    draw();
  };
  /** What is typed here and not confirmed, in words. */
  node.unconfirmed = () => isEdited() && shown(`${label}: you typed ${input.value || "nothing"}, and the packet has ${stored || "nothing"}.`);
  /** One Enter too many must not confirm a value that nobody has looked at. */
  node.enter = () => {
    (input.disabled ? node : input).focus({ preventScroll: true });
    input.select?.();
    rest(confirm);
  };
  node.update(first);
  return node;
}
