// What a wait's card says: what is asked, what led to it, and who has decided.
import { badge, facts, h, link, shortened, shown, tone, when, words } from "./dom.js";
import { markdown } from "./markdown.js";
import { fromCents, inCents } from "./numbers.js";
import { labelOf, plain } from "./problems.js";

const LABELS = { approval: "Approval", sign_off: "Sign-off", plan: "Plan", question: "Question", doubt: "In doubt", halt: "Halted", account: "Account needed" };
const REVIEW_VERDICTS = { approved: "signed off", edited: "corrected", rejected: "sent back" };
const MAX_DEPTH = 2; // Anything deeper is shown as JSON, or a phone would have no room for it.
const METHODS = { oidc: "Single sign-on", slack: "Slack", token: "A token", link: "A sign-in link", host: "The host app", local: "The server's machine" };

/** Whether it is a mission's own wait, before one of its steps. */
export const startsStep = (wait) => wait.tool === "start_step" && Boolean(wait.mission || wait.step);

/** A call in one line. */
export function briefly(given = {}) {
  const text = Object.entries(given).map(([name, value]) => `${name} ${typeof value === "string" ? value : JSON.stringify(value)}`).join(", ");
  return shortened(text);
}

/** A decision's outcome, in the words of the page on which it was made. */
export const verdict = (wait, outcome) => (wait.review && REVIEW_VERDICTS[outcome]) || words(outcome);
export const verdictBadge = (wait, outcome) => h(`span.badge.${tone(outcome)}`, verdict(wait, outcome));

/** What was decided, in one line that leads to the decision's own page. */
export function decisionLink(wait) {
  const [{ title, label }, fix] = [heading(wait), wait.review && wait.edit?.correction];
  const what = fix ? shown(`${labelOf(fix.field)} of ${fix.file}: ${fix.value}`) : wait.review || wait.kind === "plan" || startsStep(wait) ? "" : briefly(wait.edit ?? wait.arguments);
  return h("a.clip", { href: link("approval", { id: wait.id }) }, h("strong", title || label), " ", what);
}

export function heading(wait) {
  const label = wait.tool === "submit_proposal" && wait.kind === "approval" ? "Proposal" : LABELS[wait.kind];
  if (wait.review) return { label, title: shown(wait.title ?? "Document review") };
  if (startsStep(wait)) return { label, title: `Start the step “${shown(wait.arguments.step)}”` };
  const title = { plan: wait.arguments?.title, question: "", sign_off: wait.title ?? "" }[wait.kind] ?? wait.tool;
  return { label, title: shown(title) + (wait.step ? `${title ? ", in" : "In"} the step “${shown(wait.step)}”` : "") };
}

export function subject(wait) {
  if (wait.kind === "question") return [origin(wait), markdown(shown(wait.question))];
  if (wait.kind === "plan") return [origin(wait), markdown(shown(wait.arguments.plan)), h("p.muted.small", wait.reason)];
  if (wait.review) return [origin(wait), h("p", "Its figures and open questions are on its own page, where it is signed off or sent back.")];
  const diff = (line) => h(`div.${{ "+": "added", "-": "removed" }[line[0]] ?? ""}`, line || " ");
  const reason = wait.kind === "doubt" ? `${plain(wait.reason)} Check in the other system, then say which.`
    : wait.earlier?.length ? wait.reason.replace(/An earlier attempt has already done this: .*\((call_\w+), [a-z ]+\)\./s, "An earlier attempt has already done this.") : wait.reason;
  return [
    origin(wait),
    startsStep(wait) ? facts([["Prompt", shown(wait.arguments.prompt)], ["Budget", wait.arguments.budget]]) : values(wait.arguments, wait.untrusted),
    wait.preview && h("pre", shown(wait.preview).split("\n").map(diff)),
    wait.earlier?.length > 0 && h("div.earlier.small", { role: "note" }, h("strong", "This may have been done already"), wait.earlier.map((each) =>
      h("p.text", badge(each.status), ` ${shown(each.tool)}: ${briefly(each.arguments)} · `, h("a", { href: link("runs", { run: each.run }) }, when(each.at))))),
    h("p.text", shown(reason.replace(/ \(call_\w+\)/g, "")), wait.rule && wait.kind !== "doubt" && !reason.includes(wait.rule) && h("span.muted.small", " Rule ", h("code", wait.rule))),
  ];
}

function drawn(value, depth) {
  if (value === null) return h("em.muted", "not set");
  if (typeof value !== "object" || JSON.isRawJSON?.(value) || !Object.keys(value).length || depth > MAX_DEPTH) return h("span.mono", value === "" ? '""' : shown(value));
  return Array.isArray(value) ? h("ol.listed", value.map((each) => h("li", drawn(each, depth + 1)))) : values(value, [], depth + 1);
}

/** A call's arguments, all of them. */
export function values(given, untrusted = [], depth = 0) {
  return facts(Object.entries(given).map(([name, value]) => [shown(name), [
    drawn(value, depth),
    inCents(name) && fromCents(value) && h("span.muted", ` (${fromCents(value)})`),
    untrusted.includes(name) && [" ", h("span.badge.bad", "from untrusted text")],
  ]]));
}

/** Only a wait that was read with its details has this. Elsewhere the request stands above the card already. */
function origin({ opened_at: at, user, run, mission, request, title, review }) {
  if (!at) return null;
  const about = mission ? h("a", { href: link("missions", { mission }) }, `Mission ${shown(title)}`) : !request && !review && title && shown(title);
  const long = request?.length > 240 || request?.split("\n").length > 4;
  return h("div.origin.small",
    h("p.muted", h("a", { href: link("runs", { run }) }, `Run by ${shown(user)}`), about && [" · ", about], ` · ${when(at)}`),
    long ? h("details", h("summary.clip", shown(request.slice(0, 240))), h("p.text", shown(request))) : request && h("p.text", shown(request)));
}

function deadline(at) {
  const minutes = Math.round((new Date(at) - Date.now()) / 60_000);
  const [amount, unit] = minutes < 90 ? [minutes, "minute"] : minutes < 2880 ? [Math.round(minutes / 60), "hour"] : [Math.round(minutes / 1440), "day"];
  return `${when(at)}${minutes > 0 ? ` (${new Intl.RelativeTimeFormat("en").format(amount, unit)})` : ""}`;
}

/** One approval counts toward every rule that takes it, so the rules' numbers do not add up. */
function lacking(needs) {
  const people = (count) => `${count} more ${count === 1 ? "person" : "people"}`;
  const most = new Map();
  for (const { count, roles } of needs.toSorted((a, b) => a.count - b.count)) most.set(roles.toSorted().join(" or "), count);
  const anyone = most.get("") ?? 0;
  most.delete("");
  const named = [...most].map(([roles, count]) => `${people(count)} (${roles})`).join(", and ");
  if (!named) return people(anyone);
  return anyone > Math.max(...most.values()) ? `${named}, and at least ${anyone} more in all` : named;
}

/** Who has signed, who still must, and by when. */
export function signers({ approved_by: signed = [], needs = [], expires_at: expires, outcome, kind, decisions }, me) {
  if (kind === "plan" || !(expires || needs.length)) return null;
  if (outcome) return h("p.muted", decisions.length ? `Decided on ${when(decisions.at(-1).at)}.` : "Nobody decided it.");
  const barred = me.role !== "member" && !signed.includes(me.user) && needs.every(({ roles }) => roles.length && !roles.some((role) => me.roles.includes(role)));
  const [last] = needs.map((need) => need.rejects_at).filter(Boolean).sort();
  return [
    needs.length > 0 && h("p.text", shown(`${signed.length ? `Approved by ${signed.join(", ")}. ` : ""}Needs ${lacking(needs)}.${barred ? " You have no such role." : ""}`)),
    last ? h("p", `Rejected unless it is approved by ${deadline(last)}.`) : expires && h("p.muted", `Expires ${deadline(expires)}.`),
  ];
}

/** Each person's decision, with how they were identified. */
export function decisionsOf(wait) {
  const how = ({ method, issued_by: from }) => METHODS[method] + (from.length ? ` from ${from.join(", ")}` : "");
  return wait.decisions.map(({ by, roles, outcome, identified, at, note, for_run: standing }) => h("div",
    h("div.row", verdictBadge(wait, outcome), h("strong.text", shown(by)), note && h("span.text", `“${shown(note)}”`)),
    h("p.muted.small.text", shown([roles.join(", "), identified && how(identified), standing && "for the rest of the run", when(at)].filter(Boolean).join(" · ")))));
}
