import { editCap } from "../caps.js";
import { count, fill, h, link, select, shortId, shown, stat, usd } from "../dom.js";
import { list } from "../lists.js";
import { SEARCH, pageOf } from "../rows.js";
import { live } from "../updates.js";

const GROUPS = { user: "User", token: "Token", model: "Model", profile: "Profile", run: "Run" };
const EVERY = 15_000;

export async function show(main, api, query) {
  const by = Object.hasOwn(GROUPS, query.get("by")) ? query.get("by") : "user";
  const now = new Date().toISOString().slice(0, 7);
  const month = /^\d{4}-(0[1-9]|1[0-2])$/.test(query.get("month")) ? query.get("month") : now;
  const read = (grouping) => api.get(`/v1/usage?${new URLSearchParams({ month, by: grouping })}`);
  const change = (name) => ({ target }) => {
    const next = new URLSearchParams(location.search);
    next.set(name, target.value);
    next.delete("before");
    target.selectedIndex = [...target.options].findIndex((each) => each.defaultSelected); // Going back may show this page as it was left.
    location.assign(link("usage", next));
  };
  const [area, key] = [h("div.stack"), (group) => group[by] || "none"];
  const [groups] = await Promise.all([
    list({
      read: async (params) => pageOf((await read(by)).groups, params, key, (group) => `${key(group)} ${group.owner ?? ""}`), key, filters: [SEARCH], every: EVERY,
      columns: [GROUPS[by], "Requests", "Tokens in", "Tokens out", "Cost"], numbers: [1, 2, 3, 4], none: ["Nothing was used this month", "Model requests and paid tools appear here."],
      row: (group) => [nameOf(by, group), count(group.requests), count(group.input_tokens), count(group.output_tokens),
        [usd(group.cost_usd), group.cap_usd && h("span.muted", ` of ${usd(group.cap_usd)}`)]],
    }),
    live(area, () => read("day"), (usage, refresh) => overview(api, usage, month === now, refresh), { every: EVERY }),
  ]);
  const months = Array.from({ length: 24 }, (_, n) => new Date(Date.UTC(now.slice(0, 4), now.slice(5) - 1 - n)).toISOString().slice(0, 7));
  const named = (each) => [each, new Date(each).toLocaleDateString([], { month: "long", year: "numeric", timeZone: "UTC" })];
  fill(main, h("div.sheet.narrow.stack",
    h("div.row", h("h1.grow", "Usage"), h("div.row", select("Month", [...new Set([...months, month])].map(named), month, change("month")),
      select("Group by", Object.keys(GROUPS).map((each) => [each, `By ${each}`]), by, change("by")))),
    area, groups));
}

function nameOf(by, group) {
  if (by === "run") return h("a.mono.clip", { href: link("runs", { run: group.run }) }, group.run);
  if (by !== "token") return h("span.text", shown(group[by] || "none"));
  return group.token ? h("span.text", shown(group.owner ?? "A token that is gone"), " ", h("span.muted.small", shortId(group.token))) : "Signed in without a token";
}

function overview(api, usage, isCurrent, refresh) {
  const [isAdmin, manages] = ["cap_usd" in usage, Boolean(document.querySelector("[href='/console/admin']"))];
  const reached = ({ token, owner, cap_usd: cap }) => h("p.card.alarm.text", { role: "status" },
    h("strong", token ? [`The token `, shortId(token), ` of ${shown(owner)} has reached its cap of ${usd(cap)}. `] : `The monthly cap of ${usd(cap)} is reached. `),
    `${token ? "Its runs" : "Runs"} that could pass the cap are refused, until an admin raises it or the month ends. `,
    token && manages && h("a", { href: link("tokens", { q: token }) }, "Change that cap"));
  return [
    usage.reached.map(reached),
    h("section.card.stack",
      h("div.row.stats", stat(isAdmin ? "Spent" : "Spent by you", usd(usage.known_cost_usd)), isAdmin && stat("Monthly cap", usage.cap_usd === null ? "none" : usd(usage.cap_usd)),
        stat("Requests", count(usage.requests)), stat("Tokens", count(usage.input_tokens + usage.output_tokens)),
        manages && isCurrent && h("button", { onclick: () => editCap(api, "/v1/cap", "The cap on the whole tenant", usage).then(refresh) }, "Change the cap")),
      usage.cost_usd === null && h("p.muted.small", "Some requests have no known price, and are not in these sums."),
      usage.requests > 0 && chart(usage)),
  ];
}

/** The month's running total for each day so far, against the cap. */
function chart({ month, groups, cap_usd: cap }) {
  const length = new Date(Date.UTC(...month.split("-"), 0)).getUTCDate();
  const dates = Array.from({ length }, (_, n) => `${month}-${String(n + 1).padStart(2, "0")}`);
  const spentBy = (date) => groups.filter(({ day }) => day <= date).reduce((sum, day) => sum + Number(day.known_cost_usd), 0);
  const most = Math.max(spentBy(dates.at(-1)), Number(cap ?? 0)) || 1;
  const y = (amount) => 88 - (78 * amount) / most;
  const across = (kind, amount) => h(`line.${kind}`, { x1: 0, x2: "100%", y1: `${y(amount)}%`, y2: `${y(amount)}%` });
  const today = new Date().toISOString().slice(0, 10);
  return h("svg.chart", { role: "img", "aria-label": `${usd(spentBy(dates.at(-1)))} spent in ${month}${cap ? `, of ${usd(cap)}` : ""}` },
    across(cap && Number(cap) >= most ? "cap" : "axis", most), across("axis", 0), cap && Number(cap) < most && across("cap", Number(cap)),
    h("text", { x: 0, y: "7%" }, `${usd(most)}${Number(cap) === most ? " cap" : ""}`),
    dates.map((date, n) => [
      date <= today && h("rect.spend", { x: `${(100 * n + 15) / length}%`, width: `${70 / length}%`, y: `${y(spentBy(date))}%`, height: `${88 - y(spentBy(date))}%`, rx: 2 },
        h("title", `${date}: ${usd(spentBy(date))} so far`)),
      n % 7 === 0 && h("text", { x: `${(100 * n + 50) / length}%`, y: "98%", "text-anchor": "middle" }, n + 1),
    ]));
}
