import { badge, empty, fill, h, link, select, shown, table, when } from "../dom.js";

const FILTERS = {
  status: ["running", "waiting", "completed", "failed", "cancelled"],
  kind: ["agent", "workflow", "mission", "evaluation", "call", "completion", "sandbox"],
};
const PAGE = 100;

export async function show(main, api, query) {
  const runs = await api.get(`/v1/runs?limit=${PAGE}&${query}`);
  const filter = (name) => ({ target }) => {
    target.value ? query.set(name, target.value) : query.delete(name);
    query.delete("before");
    location.search = query;
  };
  const pickers = Object.entries(FILTERS).map(([name, values]) =>
    select(name, [["", `Any ${name}`], ...values.map((value) => [value, value])], query.get(name), filter(name)));
  const user = h("input", { type: "search", placeholder: "User", "aria-label": "User", value: query.get("user"), onchange: filter("user") });
  const rows = runs.map((run) => [
    h("a.clip", { href: link("runs", { run: run.id }) }, run.erased ? "Erased" : shown(run.title || run.id)),
    badge(run.status), run.kind, shown(run.user), when(run.started_at),
  ]);
  const none = query.size ? empty("No run matches", "Loosen the filters.") : empty("No runs yet", "Every chat turn and review appears here.");
  fill(main, h("div.sheet.stack",
    h("div.row", h("h1.grow", "Runs"), pickers, document.body.dataset.role !== "member" && user),
    runs.length ? h("div.card.flush", table(["Run", "Status", "Kind", "User", "Started"], rows, [4])) : none,
    runs.length === PAGE && h("p", h("a.button", { href: link("runs", { ...Object.fromEntries(query), before: runs.at(-1).id }) }, "Older"))));
}
