// How one turn of a conversation looks: what was said, what was done, and what was made.
import { action } from "./actions.js";
import { CITING, callCard, effectsNote } from "./calls.js";
import { errorLine, facts, h, parsed, shown } from "./dom.js";
import { markdown } from "./markdown.js";
import { pictureOf, save } from "./pictures.js";
import { labelOf, plain } from "./problems.js";
import { keyed } from "./updates.js";

const ASKING = { submit_plan: "plan", ask_user: "question", ask_form: "question" };

/** The texts of a turn that are drawn as Markdown. */
export function markdownIn({ messages }) {
  const replies = messages.filter(({ role }) => role === "assistant");
  const asked = replies.flatMap(({ calls }) => calls).map((call) => call.arguments?.[ASKING[call.tool]]);
  return [...replies.map(({ text }) => text), ...asked.filter((text) => typeof text === "string").flatMap((text) => [text, shown(text)])];
}

/** `waits(n)` gives the cards that follow its nth message. With `retry`, a failed turn can be tried again. */
export function turn(api, run, { waits, renderers, runLink, retry }) {
  const file = ({ name, digest }, pictured) => keyed(`${name} ${digest}`, null, () => fileCard(name, () => api.artifact(run.id, digest), pictured));
  const made = (call) => run.artifacts.filter((each) => each.call === call?.id && !CITING.includes(call?.tool));
  const step = (call) => [
    keyed(call.id, [call, Object.keys(renderers)], () => (isAnswered(call) ? answer(call) : callCard(api, run.id, call, renderers))),
    uniquely([...made(call), ...call.attachments]).map((each, n) => file(each, n < 6)),
  ];
  const message = ({ role, text, files = [], calls }, n) => role === "assistant"
    ? [text && keyed(`reply ${n}`, text, markdown), waits(n), calls.filter(({ status }) => status !== "pending").map(step)]
    : [keyed(role, null, () => h(role === "user" ? "div.user.stack" : "div.muted", h("p.text", text), files.map((name) => attachment(api, run, name)))), waits(n)];
  const kept = run.artifacts.filter(({ call }) => !call);
  return h("article.stack.turn",
    run.messages.length ? run.messages.map(message) : waits(0),
    kept.length > 0 && h("div.row", kept.map((each) => file(each, false))),
    effectsNote(run),
    run.stalled && h("p.muted", plain(run.stalled)),
    run.failure && h("p.error", `This turn failed. ${plain(run.failure.message)}`),
    run.status === "failed" && retry && keyed("retry", null, () => button("Try again", retry)),
    run.status === "cancelled" && h("p.muted", "Stopped."),
    runLink && run.status !== "running" && h("p.small", h("a.muted", { href: runLink + run.id }, "Inspect this run")));
}

/** A button with a line for what went wrong. */
export function button(text, work, label) {
  const error = errorLine();
  return h("div", h("button.small.clip.chip", { "aria-label": label, onclick: action(error, work) }, text), error);
}

/** A file to download, under its picture if it is `pictured`. */
export function fileCard(name, load, pictured) {
  const download = button(`↓ ${shown(name)}`, async () => save(name, await load()), `Download ${shown(name)}`);
  return h("div.file", pictured && pictureOf(name, load, shown(name)), download);
}

const uniquely = (files) => [...new Map(files.map((each) => [each.digest, each])).values()];
const isAnswered = ({ tool, status }) => status === "completed" && ["ask_user", "ask_form"].includes(tool);

function attachment(api, run, name) {
  const kept = run.attachments.find((each) => each.name === name);
  return h("div.file", kept && pictureOf(name, () => api.artifact(run.id, kept.digest), shown(name)), h("p.small.muted.text", `Attached: ${shown(name)}`));
}

function answer({ tool, arguments: { question }, result }) {
  const said = (value) => shown(typeof value === "boolean" ? (value ? "Yes" : "No") : value);
  let given = h("p.text", shown(result));
  try {
    if (tool === "ask_form") given = facts(Object.entries(parsed(result)).map(([name, value]) => [shown(labelOf(name)), said(value)]));
  } catch {
    // A form that was answered in a terminal may have plain words for its answer.
  }
  return h("div.stack", markdown(shown(question)), h("div.user", given));
}
