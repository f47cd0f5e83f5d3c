// The buttons and forms on a wait's card. Each kind of wait offers only the responses that it permits.
import { action, confirmed } from "./actions.js";
import { fill, h, link, rest } from "./dom.js";
import { schemaForm } from "./forms.js";
import { startsStep } from "./subjects.js";

const STEP = { type: "object", required: ["prompt"], properties: { prompt: { type: "string" } } };
let forms = 0;
const sorted = (_, value) => (value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value);

/** Fills the card's `buttons`, and its `form` where something is to be typed. */
export function controlsFor(card) {
  const { wait, me, buttons } = card;
  const say = (text) => fill(buttons, h("p.muted", text));
  if (wait.kind === "halt") return say("Waiting for the halt to be lifted.");
  if (wait.kind === "account") {
    return fill(buttons, h("a.button", { href: new URL(wait.reason.split(" ").pop()).href, target: "_blank", rel: "noopener" }, "Connect your account"));
  }
  if (wait.kind === "question") return wait.user && wait.user !== me.user ? say(`Waiting for ${wait.user}.`) : question(card);
  if (wait.review) return fill(buttons, h("a.button.primary", { href: link("review", { run: wait.run }) }, "Open the review"));
  if (me.role === "member" && wait.kind !== "plan") return say("Waiting for an approver.");
  return wait.kind === "doubt" ? doubt(card) : choices(card);
}

/** The submit button stands with the other buttons, so that the outcome can take its place while the fields stay. */
function showForm({ form, buttons }, fields, label, onsubmit, back) {
  const id = `answer-${++forms}`;
  const onkeydown = (event) => {
    if (event.key === "Escape") back?.();
    // The Enter that opened the form may still be held down.
    if (event.key === "Enter" && event.repeat && !event.target.matches("textarea")) event.preventDefault();
    else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
  };
  fill(form, h("form.stack", { id, onsubmit, onkeydown }, fields));
  // A double click on the button that opened the form must not land on one of these.
  const once = (event) => (event.detail > 1 ? event.preventDefault() : event.currentTarget.type === "button" && back());
  fill(buttons, h("button.primary", { form: id, onclick: once }, label), back && h("button", { type: "button", onclick: once }, "Cancel"));
}

function choices(card) {
  const { wait, send, details, form, buttons, error } = card;
  const plan = wait.kind === "plan";
  const decide = (body) => send(`/v1/approvals/${wait.id}`, body);
  const ask = (fields, label, body) => {
    showForm(card, fields, label, decide(body), () => ((error.textContent = ""), choices(card), form.closest("section").focus()));
    form.querySelector("input, textarea, select")?.focus();
  };
  const edit = action(error, async () => {
    const { schema, outcome } = await details();
    if (outcome) return;
    const step = startsStep(wait); // Only its prompt is a person's to change.
    const fields = step ? schemaForm(STEP, { prompt: wait.arguments.prompt }, { raw: false }) : schemaForm(schema, wait.arguments, { label: "Arguments" });
    ask(fields.node, "Approve the edit", () => {
      const edited = { ...(step && wait.arguments), ...fields.read() };
      const same = JSON.stringify(edited, sorted) === JSON.stringify(wait.arguments, sorted);
      return same ? { decision: "approve" } : { decision: "approve", edit: edited };
    });
    rest(buttons.firstChild); // One Enter too many must not approve what was about to be changed.
  });
  const reject = action(error, () => {
    const reason = h("input");
    ask(h("label", plan ? "What should change?" : "Reason (the agent is told)", reason), plan ? "Send back" : "Confirm rejection",
      () => ({ decision: "reject", reason: reason.value.trim() || null }));
  });
  const always = async () => await confirmed({ within: form, title: `Allow ${wait.tool} for this run?`, button: "Allow",
    text: `This call runs, and this rule does not ask about ${wait.tool} again in this run, whatever its arguments.` }) && { decision: "approve", for_run: true };
  fill(form);
  fill(buttons,
    h("button.primary", { "data-key": "a", onclick: decide(() => ({ decision: "approve" })) }, "Approve"),
    !plan && h("button", { "data-key": "e", onclick: edit }, "Edit"),
    h("button", { "data-key": "r", onclick: reject }, plan ? "Ask for changes" : "Reject"),
    /^(default|permissions)\./.test(wait.rule) && h("button.quiet", { onclick: decide(always) }, "Allow for this run"));
}

function doubt({ wait, send, details, form, buttons }) {
  const resolve = (done) => send(`/v1/runs/${wait.run}/calls/${wait.call}/resolution`, async () => {
    const { outcome, run_ended: ended, may_still_act: alive } = await details();
    if (outcome) return null;
    const force = !done && alive;
    const next = done ? "The call is recorded as done, and is not run again."
      : ended ? "The call is recorded as not done. Its run has ended, so nothing runs unless the run is retried."
      : "The call runs again. If it did happen after all, it will have happened twice.";
    const warning = force && h("strong", "The process that began it may still carry it out. Go on only if you know that it cannot.");
    return await confirmed({ within: form, title: done ? "It happened?" : "It did not happen?", text: [h("p", next), warning],
      button: done || ended ? "Record it" : "Run it again" }) && { done, force };
  });
  fill(buttons, h("button", { onclick: resolve(true) }, "It happened"),
    h("button", { onclick: resolve(false) }, wait.run_ended ? "It did not happen" : "It did not: run it again"));
}

function question(card) {
  const { wait, send } = card;
  const schemaOf = ({ type, options }) => (type === "select" ? { enum: options } : { type: type === "text" ? "string" : type });
  const schema = wait.fields.length
    ? { type: "object", required: wait.fields.map(({ name }) => name), properties: Object.fromEntries(wait.fields.map((each) => [each.name, schemaOf(each)])) }
    : { type: "string" };
  const fields = schemaForm(schema, undefined, { label: "Your answer", raw: wait.fields.length > 0 });
  showForm(card, fields.node, "Answer", send(`/v1/questions/${wait.id}`, () => ({ answer: fields.read() })));
}
