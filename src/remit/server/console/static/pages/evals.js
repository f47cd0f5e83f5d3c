import { badge, facts, fill, h, link, percent, shown, table, usd, when } from "../dom.js";
import { list } from "../lists.js";
import { plain } from "../problems.js";
import { live } from "../updates.js";

const VERDICTS = {
  passed: "Every case passed.",
  failed: "Some cases failed.",
  better: "The candidate is better.",
  worse: "The candidate is worse.",
  inconclusive: "These scenarios do not tell the two apart.",
  unmeasured: "The evidence is not whole, so there is no verdict.",
};
const PROBLEMS_SHOWN = 20;
const signed = (number, digits) => `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(digits)}`;
const points = (share) => signed(share * 100, 0);
const spread = ({ value, low, high }, form) => `${form(value)} (${form(low)} to ${form(high)})`;
// An evaluation of any tenant runs its cases in the default one, and only that tenant's people can open them.
let opensCases = false;
const runLink = (run, label) => opensCases && h("a", { href: link("runs", { run }) }, label);

export async function show(main, api, query) {
  if (!query.has("evaluation")) {
    fill(main, h("div.sheet.stack", h("h1", "Evaluations"), await listed(api)));
    return;
  }
  opensCases = (await api.get("/v1/me")).tenant === "default";
  const against = query.has("against") ? `?${new URLSearchParams({ against: query.get("against") })}` : "";
  const [area, path] = [h("div.stack"), `/v1/evaluations/${encodeURIComponent(query.get("evaluation"))}${against}`];
  // Reading a report checks every trace, so one that has ended is read once.
  await live(area, () => api.get(path), detail, { until: ({ status }) => status !== "running" });
  fill(main, h("div.sheet", area));
}

function listed(api) {
  return list({
    read: (params) => api.get(`/v1/evaluations?${params}`), size: 20, every: 10_000, filters: [{ name: "q", label: "Search by suite, model or verdict" }],
    columns: ["Suite", "Verdict", "Models", "Cases", "Started"], numbers: [3, 4], none: ["No evaluations yet", "An evaluation measures a profile, or compares two. Those that are run for this tenant appear here."],
    row: (each) => [h("a.clip", { href: link("evals", { evaluation: each.id }) }, shown(each.suite)), badge(each.verdict ?? each.status),
      h("span.clip", shown([...new Set(each.models)].join(", "))), `${each.done} of ${each.cases}`, when(each.started_at)],
  });
}

function detail(report) {
  const labels = report.sides.map(({ label }) => label);
  const running = report.status === "running";
  const splits = Object.entries(report.results).filter(([name], _, all) => name === "all" || all.length > 2);
  const side = (value) => (value === null ? h("span.muted", "unset") : h("span.mono.text", shown(value)));
  const changes = report.changes.map(({ path, before, after, widens }) =>
    [h("span.mono", shown(path)), side(before), side(after), widens && h("span.badge.bad", "widens authority")]);
  return [
    h("div.row", h("h1.clip", shown(report.suite)), badge(running ? "running" : report.verdict),
      h("span.muted.grow.clip", when(report.started_at)), h("a.button", { href: link("runs", { run: report.id }) }, "Record")),
    h("section.card.stack.verdict", { "aria-label": "Outcome" },
      h("h2", running ? `${report.done} of ${report.cases} cases are done.` : VERDICTS[report.verdict]),
      !running && problems(report.problems),
      facts(report.sides.map(({ label, name, model, profile }) => [label, `${shown(name)} (${profile.slice(0, 19)}) on ${shown(model)}`])),
      report.results.all && figures(report.results.all, labels)),
    labels.length === 2 && splits.length > 0 && gains(splits),
    scenarios(report.scenarios, labels),
    changes.length > 0 && h("div.card.flush", table(["What changed", "Baseline", "Candidate", "Effect"], changes)),
  ];
}

function problems(found) {
  const more = found.length > PROBLEMS_SHOWN && h("li", `And ${found.length - PROBLEMS_SHOWN} more.`);
  const item = ({ message, run }) => h("li.error", shown(plain(message, 400)), " ", run && runLink(run, "Open"));
  return found.length > 0 && h("ul", found.slice(0, PROBLEMS_SHOWN).map(item), more);
}

function figures(results, labels) {
  const stacked = ({ value, low, high }, form) => [h("div", form(value)), h("div.muted.small.text", `${form(low)} to ${form(high)}`)];
  const changed = (change, form) => (!change ? "unknown" : change.low === 0 && change.high === 0 ? "none" : stacked(change, form));
  const row = (name, cell, change, form) =>
    [name, ...labels.map((label) => cell(results[label])), ...(results.gain ? [changed(change, form)] : [])];
  const drawn = table(["A case", ...labels, ...(results.gain ? ["change"] : [])], [
    row("Passes", (side) => stacked(side.pass_rate, percent), results.gain, points),
    row("Costs", (side) => usd(side.cost_usd), results.cost_usd_change, (amount) => signed(amount, 4)),
    row("Takes", (side) => `${side.seconds.toFixed(2)} s`, results.seconds_change, (seconds) => signed(seconds, 2)),
  ], [1, 2, 3]);
  drawn.querySelector("table").classList.remove("wide"); // Its columns are narrow, and are there to be compared.
  return drawn;
}

/** One interval and its estimate. `place` takes a value to its share of the width. */
function track(kind, label, interval, place = (share) => share) {
  const at = (value) => `${place(value) * 100}%`;
  const { value, low, high } = interval ?? {};
  return h(`div.track.${kind}`, interval ? { role: "img", "aria-label": label, title: label } : {},
    interval && [h("i", { style: { left: at(low), right: `${(1 - place(high)) * 100}%` } }), h("b", { style: { left: at(value) } })]);
}

const axis = (title, ticks, note) =>
  h("div.line.muted.small", h("h2", title), h("div.ticks", { "aria-hidden": "true" }, ticks.map((tick) => h("span", tick))), note);

function gains(splits) {
  const line = ([name, { gain, verdict }]) => h("div.line",
    h("span", `${name} (${gain.scenarios})`),
    h("div.tracks", track(`centred.${{ better: "good", worse: "bad" }[verdict] ?? ""}`, `${name}: ${spread(gain, points)} points`, gain, (share) => (share + 1) / 2)),
    h("span.number.small", spread(gain, points), h("br"), h("span.muted", `${gain.better} up, ${gain.worse} down, p = ${Number(gain.p.toPrecision(2))}`)));
  return h("section.card.plot", { "aria-label": "Gain" },
    axis("Gain, in points", ["−100", "0", "+100"], h("span.number", "95% intervals")), splits.map(line));
}

function scenarios(all, labels) {
  const key = (label) => [h(`span.track.${label}`, h("i", { style: { left: 0, right: 0 } }), h("b", { style: { left: "50%" } })), label];
  const tally = ({ cases, pass_rate }) => (pass_rate ? `${cases.filter((each) => each.passed).length}/${cases.length}` : "?");
  const row = (scenario) => h("details",
    h("summary.line",
      h("span.clip.name", shown(scenario.id), scenario.split === "held-out" && h("span.muted.small", " held-out")),
      h("div.tracks", labels.map((label) => {
        const rate = scenario[label].pass_rate;
        return track(label, rate && `${label}: ${spread(rate, percent)}`, rate);
      })),
      h("span.number", labels.map((label) => tally(scenario[label])).join(" → "))),
    h("div.cases.stack", labels.map((label) => scenario[label].cases.map((each) => oneCase(label, each)))));
  return h("section.card.plot", { "aria-label": "Scenarios" },
    axis("Pass rate", ["0%", "50%", "100%"], h("span.number.legend", labels.length > 1 && labels.map((label) => h("div", key(label))))), all.map(row));
}

function oneCase(label, { run, repeat, passed, failure, checks, cost_usd, duration_ms }) {
  const notes = checks.filter((check) => !check.passed || check.judge_run).map(({ name, detail, judge_run }) =>
    h("p.small.text", h("strong", `${shown(name)}: `), shown(detail), " ", judge_run && runLink(judge_run, "What the judge saw")));
  return h("div",
    h("div.row", runLink(run, `${label} run ${repeat}`) || h("span", { title: run }, `${label} run ${repeat}`), badge(passed === null ? "unmeasured" : passed ? "passed" : "failed"),
      h("span.muted.small", `${usd(cost_usd)} · ${(duration_ms / 1000).toFixed(1)} s`)),
    passed === null && h("p.small.error", shown(failure.message)), notes);
}
