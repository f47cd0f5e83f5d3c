import { confirmed } from "../actions.js";
import { fill, h, link, plural, shown, when } from "../dom.js";
import { list } from "../lists.js";
import { SEARCH, buttons, pageOf } from "../rows.js";

const key = ({ user }) => user;
const rolesOf = (person) => [...new Set([person.role, ...person.certifications, ...person.token_roles])].filter(Boolean);

export async function show(main, api) {
  const [me, outcome] = [await api.get("/v1/me"), h("div")];
  const remove = async ({ user }, refresh) => {
    const path = `/v1/users/${encodeURIComponent(user)}`;
    const theirs = await api.get(path);
    const text = [h("p", "They can no longer sign in, and only the server's operator can let them back."), ended(theirs, "This ends at once:"), left(theirs)];
    if (!(await confirmed({ title: `Remove ${shown(user)}?`, text, button: "Remove" }))) return;
    const was = await (await api.send("DELETE", path)).json();
    fill(outcome, h("section.card.stack", { role: "status" }, h("h2.text", `${shown(user)} is removed`), ended(was, "This has ended:"), left(was)));
    await refresh();
    outcome.scrollIntoView({ block: "nearest" });
  };
  const people = await list({
    read: async (params) => pageOf(await api.get("/v1/users"), params, key, (each) => [each.user, each.email, ...rolesOf(each)].join(" ")),
    key, filters: [SEARCH], none: ["Nobody yet", "People appear here once they have signed in or have a token."],
    columns: ["Person", "Roles", "Tokens", "Company sign-in", "Access"],
    row: (person, refresh) => [
      [h("div.text", shown(person.user)), person.email && person.email !== person.user && h("div.muted.small.text", shown(person.email))],
      !person.removed_by && shown(rolesOf(person).join(", ")),
      person.tokens ? h("a", { href: link("tokens", { q: person.user, status: "active" }) }, `${person.tokens} active`) : h("span.muted", "none"),
      person.signed_in_at ? when(person.signed_in_at) : h("span.muted", "never"),
      person.removed_by ? h("span.badge.bad", `removed by ${shown(person.removed_by)}`)
        : person.user.toLowerCase() === me.user.toLowerCase() ? h("span.badge", "you") : buttons(person.user, { Remove: () => remove(person, refresh) }),
    ],
  });
  fill(main, h("div.sheet.stack",
    h("div.row", h("h1.grow", "People"), h("a.button.primary", { href: link("tokens", { new: 1 }) }, "Give someone access")), people, outcome));
}

const listed = (heading, items) => h("div", h("strong", heading), h("ul", items.map((item) => h("li", item))));

function ended({ tokens, sessions, schedules, accounts }, heading) {
  const items = [
    tokens.length > 0 && plural(tokens.length, "token"), sessions > 0 && plural(sessions, "browser session"),
    ...schedules.map(({ name, id }) => `The schedule ${shown(name ?? id)}`), ...accounts.map((name) => `Their connected ${shown(name)} account`),
    "Any follow-up that their runs have scheduled",
  ];
  return listed(heading, items.filter(Boolean));
}

function left({ unfinished_runs: runs, issued_tokens: tokens, approvals_given: approvals }) {
  const links = (ids, page, name) => ids.slice(0, 10).map((id, n) => [n ? ", " : ": ", h("a.mono", { href: link(page, { [name]: id }) }, id.slice(-6))]);
  const items = [
    runs.length > 0 && [`${plural(runs.length, "unfinished run")} of theirs`, links(runs, "runs", "run")],
    tokens.length > 0 && [`${plural(tokens.length, "token")} that they gave to others, and may still hold`, links(tokens, "tokens", "q")],
    approvals.length > 0 && [`Their approval of ${plural(approvals.length, "waiting call")}`, links(approvals, "approval", "id")],
  ].filter(Boolean);
  return items.length > 0 && listed("This stays, for you to look at:", items);
}
