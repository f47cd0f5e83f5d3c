import { action, confirmed } from "../actions.js";
import { capField, capIn, capInput, editCap } from "../caps.js";
import { field, formDialog, namesIn } from "../dialogs.js";
import { errorLine, fill, h, shortId, shown, usd } from "../dom.js";
import { list, setQuery } from "../lists.js";
import { SEARCH, buttons, pageOf } from "../rows.js";

const ROLES = { member: "Member: their own runs", approver: "Approver: decides all runs", admin: "Admin: manages the tenant" };
const SCOPES = { chat: "Chat and runs", approvals: "Approvals", tools: "Tools", gateway: "Model gateway", sandboxes: "Sandboxes", admin: "Admin" };
const TONES = { active: "good", expired: "warning", revoked: "bad" };
const day = (iso) => new Date(iso).toLocaleDateString([], { dateStyle: "medium" });

export async function show(main, api, query) {
  const me = await api.get("/v1/me");
  const read = async (params) => {
    const all = (await api.get("/v1/tokens")).filter(({ status }) => status === (params.get("status") ?? status));
    all.sort((a, b) => a.user.localeCompare(b.user) || a.expires_at.localeCompare(b.expires_at));
    return pageOf(all, params, ({ id }) => id, (each) => [each.id, each.user, each.role, ...each.certifications].join(" "));
  };
  const tokens = await list({
    read, none: ["No tokens yet", "A token lets a person or a program use this server."],
    filters: [SEARCH, { name: "status", label: "Status", options: [["", "Any status"], ...Object.keys(TONES).map((each) => [each, `Only ${each}`])] }],
    columns: ["Holder", "Status", "Roles", "Expires", "This month", "Change"], row: (token, refresh) => row(api, me, token, refresh),
  });
  const create = async () => {
    const made = await newToken(api, me);
    if (made) (showSecret(made), tokens.refresh());
  };
  fill(main, h("div.sheet.stack", h("div.row", h("h1.grow", "Tokens"), h("button.primary", { onclick: create }, "New token")), tokens));
  if (query.has("new")) (setQuery({ new: "" }), create());
}

function row(api, me, token, refresh) {
  const [path, user, isSession] = [`/v1/tokens/${token.id}`, shown(token.user), Boolean(token.signed_in)];
  const own = token.id === me.token && h("p", h("strong", "You are signed in with this token, so you will be signed out."));
  const revoke = async () => {
    const text = isSession ? "That browser is signed out." : "It stops at once, with its browser sessions. Schedules and follow-ups that were ordered with it never fire again.";
    if (!(await confirmed({ title: `Revoke this ${isSession ? "session" : "token"} of ${user}?`, text: [h("p", `${text} This cannot be undone.`), own], button: "Revoke" }))) return;
    await api.send("DELETE", path);
    await refresh();
  };
  const rotate = async () => {
    const text = "The old secret stops at once, with its browser sessions. The token keeps its roles, its cap and its schedules.";
    if (await confirmed({ title: `Replace the secret of ${user}?`, text, button: "Replace" })) showSecret(await api.post(`${path}/rotate`));
  };
  const cap = () => editCap(api, `${path}/cap`, `The cap on this token of ${user}`, token).then(refresh);
  const narrowed = Object.keys(SCOPES).some((scope) => !token.scopes.includes(scope));
  return [
    [h("div.text", user), h("div.muted.small.text", isSession ? "Browser session" : shortId(token.id),
      token.issued_by.length > 0 && ` · from ${shown(token.issued_by.join(", "))}`)],
    h(`span.badge.${TONES[token.status]}`, token.status),
    [shown([token.role, ...token.certifications].join(", ")), narrowed && h("div.muted.small", `Only for ${token.scopes.join(", ") || "nothing"}`)],
    day(token.expires_at),
    !isSession && [usd(token.committed_usd), h("span.muted", token.cap_usd === null ? ", no cap" : ` of ${usd(token.cap_usd)}`)],
    // With its own session ended, the page would leave before the new secret could be copied.
    token.status === "active" && buttons(token.user, { Cap: !isSession && cap, "New secret": !isSession && !own && rotate, Revoke: revoke }),
  ];
}

function newToken(api, me) {
  const user = h("input", { required: true, maxlength: 200, autocomplete: "off", autocapitalize: "none" });
  const role = h("select", Object.entries(ROLES).map(([value, text]) => h("option", { value }, text)));
  const [further, cap, days] = [h("input", { autocomplete: "off" }), capInput(null), h("input", { type: "number", min: 1, max: 3650, value: 90, required: true })];
  const scopes = Object.keys(SCOPES).filter((scope) => me.scopes.includes(scope)).map((value) => h("input", { type: "checkbox", value, checked: true }));
  const body = [
    field("For", user, "Their email address, if they also sign in with a company account."), field("Role", role), capField(cap), field("Days until it expires", days),
    h("details", h("summary", "Further roles and uses"), h("div.stack",
      field("Further roles", further, "Those that a rule can ask for, with commas between them, such as controller."),
      h("fieldset.row", h("legend", "It may be used for"), scopes.map((box) => h("label.row", box, SCOPES[box.value]))))),
    h("p.muted.small", "You will see its secret, so an approval that is given with it counts as one with yours."),
  ];
  return formDialog({ title: "New token", body, button: "Create", submit: () => api.post("/v1/tokens", {
    user: user.value.trim(), role: role.value, certifications: namesIn(further), monthly_usd: capIn(cap), days: Number(days.value),
    scopes: scopes.filter((box) => box.checked).map((box) => box.value) }) });
}

function showSecret({ user, token }) {
  const [line, secret] = [errorLine(), h("pre.secret", token)];
  const copy = action(line, async () => {
    getSelection().selectAllChildren(secret);
    if (!navigator.clipboard) return "It is selected. Copy it with your keyboard.";
    await navigator.clipboard.writeText(token);
    return "Copied.";
  });
  const dialog = h("dialog.card.confirm", { "aria-label": "The new secret", oncancel: (event) => event.preventDefault(), onclose: () => dialog.remove() }, h("div.stack",
    h("h2.text", `The token for ${shown(user)}`), h("p", "Copy it now. It is not kept, so nobody can show it again."), secret, line,
    h("div.row", h("button", { onclick: ({ detail }) => detail > 1 || dialog.close() }, "I have saved it"), h("button.primary", { autofocus: true, onclick: copy }, "Copy"))));
  document.body.append(dialog);
  dialog.showModal();
}
