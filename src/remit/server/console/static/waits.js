// The card for anything that waits for a person. Chat, the inbox, a mission and a run's page all show this one.
import { action } from "./actions.js";
import { controlsFor } from "./controls.js";
import { badge, errorLine, fill, h, link, shown } from "./dom.js";
import { labelOf } from "./problems.js";
import { briefly, heading, signers, startsStep, subject, verdict } from "./subjects.js";
import { steady } from "./updates.js";

const OWN_OUTCOMES = { approved: "You approved this.", edited: "You approved your edit.", rejected: "You rejected this.", answered: "You answered this.",
  done: "You said that it happened.", not_done: "You said that it did not happen." };
const HOLDS = { halt: "It is held until the halt is lifted.", account: "It is held until its user connects an account." };
const RECHECKS_MS = [700, 1500, 3000, 6000, 15_000, 30_000];
const sentence = (text) => `${text.replace(/^(it|approved|edited|rejected|answered) /, (word) => word[0].toUpperCase() + word.slice(1))}.`;

/** Every wait in a run's summary. */
export const waitsOf = (run) => [...run.approvals, ...run.questions, ...run.holds, ...(run.doubts ?? [])];

/** Cards that never vanish or move. Keep the node, and call its `update(waits)`: a card whose wait has gone says why. */
export function waitList(api, me, decided) {
  const cards = new Map();
  const node = h("div.stack.waits");
  node.update = (waits) => {
    const open = new Map(waits.map((wait) => [wait.id, wait]));
    for (const [id, card] of cards) open.has(id) ? card.update(open.get(id)) : card.gone();
    for (const wait of waits.filter(({ id }) => !cards.has(id))) cards.set(wait.id, node.appendChild(waitCard(api, wait, me, decided)));
    return node;
  };
  return node;
}

/** One card, with `update(wait)`, and `gone()` for a wait that is no longer listed. `decided()` follows a decision made on it. */
export function waitCard(api, first, me, decided) {
  let [wait, settled, following] = [first, false, false];
  const [error, people, form, buttons] = [errorLine(), h("div.signers.small"), h("div.stack.answer"), h("div.controls")];
  const path = `/v1/approvals/${encodeURIComponent(wait.id)}`;
  const details = async () => (update(await api.get(path)), wait);
  const signed = () => wait.approved_by?.includes(me.user);

  /** A listener that posts what `body` gives, unless that is nothing. */
  const send = (to, body) => action(error, async () => {
    const sent = await body();
    if (!sent) return;
    card.focus({ preventScroll: true }); // The pressed button is disabled by now, and would drop the keyboard's place.
    try {
      await api.post(to, sent);
      settle(OWN_OUTCOMES[outcomeOf(sent)]);
      follow();
      dispatchEvent(new Event("remit-decided"));
      await decided();
    } catch (problem) {
      // The answer may have been lost, or someone else was quicker. The record says which.
      await details().catch(() => {});
      if (!settled) throw problem;
    }
  });

  function update(now) {
    // What is decided must stay what was seen, though a closed wait's call may have been parsed anew since.
    wait = { ...wait, ...now, arguments: first.arguments };
    steady(card, () => {
      if (card.isConnected) people.style.minHeight = `${people.getBoundingClientRect().height}px`;
      fill(people, signers(wait, me));
      if (wait.outcome) settle(told(wait, me), wait);
      else if (signed()) settle("You approved this. It waits for others.");
      else if (!settled && wait.run_ended && !first.run_ended) ((first = wait), draw());
    });
  }

  /** Puts the outcome where the buttons were. The card keeps its size, and whatever was typed on it. */
  function settle(outcome, { status, call_status: then, next, next_kind: hold, edit, decisions = [] } = {}) {
    const said = JSON.stringify([outcome, then, next]);
    if (settled === said) return;
    if (!settled && card.isConnected) card.style.minHeight = `${card.getBoundingClientRect().height}px`;
    settled = said;
    card.classList.add("settled");
    const focused = card.matches(":focus-within");
    form.querySelector("dialog")?.close(); // It asks about what is decided by now.
    form.querySelectorAll("input, textarea, select, button").forEach((each) => (each.disabled = true));
    const went = (wait.kind in HOLDS || ["approved", "edited", "not_done"].includes(status)) && wait.kind !== "plan" && !startsStep(wait);
    const note = decisions.at(-1)?.note;
    const changes = edit && !wait.review && Object.entries(edit).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(first.arguments[name]));
    fill(buttons, h("p.row", { role: "status" }, h("strong", outcome), note && h("span.text", `“${shown(note)}”`),
      changes?.length > 0 && h("span.text", `Now ${briefly(Object.fromEntries(changes))}`),
      went && then !== "pending" && badge(then),
      hold in HOLDS ? h("span", HOLDS[hold]) : next && api.inConsole && h("a", { href: link("approval", { id: next }) }, "It waits again")));
    error.textContent = "";
    if (focused) card.focus({ preventScroll: true });
  }

  /** Reads the record until it says what became of the call. */
  async function follow() {
    if (following) return;
    following = true;
    for (let n = 0; n < RECHECKS_MS.length || wait.next; n++) {
      const missing = await details().then(() => false, (problem) => [403, 404, 410].includes(problem.status));
      if (missing) return settled || settle("This no longer waits.");
      if (wait.outcome ? wait.run_ended || !["pending", "running"].includes(wait.call_status) : signed()) break;
      await new Promise((resume) => setTimeout(resume, RECHECKS_MS[n] ?? RECHECKS_MS.at(-1)));
      if (!card.isConnected) break;
    }
    following = false;
  }

  const draw = () => controlsFor({ wait, me, send, details, form, buttons, error });
  const { label, title } = heading(wait);
  const card = h("section.card.stack.wait", { tabindex: -1, "data-wait": wait.id, "aria-label": `${label} ${wait.id}` },
    h("div.row", h("span.badge.warning", label), h("strong.grow.text", title)), subject(wait), people, form, buttons, error);
  draw();
  update(wait);
  return Object.assign(card, { update, gone: () => wait.outcome || follow() });
}

function outcomeOf({ decision, edit, done }) {
  if (decision) return edit ? "edited" : decision === "approve" ? "approved" : "rejected";
  return done === undefined ? "answered" : done ? "done" : "not_done";
}

function told(wait, me) {
  const { kind, status, outcome, decisions } = wait;
  // The record closes a hold as withdrawn, which would read as if its call had been.
  if (kind in HOLDS) return "It is no longer held.";
  if (wait.review && decisions.length) return shown(`${labelOf(verdict(wait, status))} by ${decisions.at(-1).by}.`);
  const alone = status !== "approved" || decisions.length === 1;
  return (decisions.at(-1)?.by === me.user && alone && OWN_OUTCOMES[status]) || shown(sentence(outcome));
}
