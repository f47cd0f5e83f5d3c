import { action, confirmed } from "../actions.js";
import { errorLine, fill, h, link, plural, select, shown, table, when } from "../dom.js";
import { keyed, live } from "../updates.js";

const EXAMPLE = '@id("large") @ask("over $1,000")\nforbid(principal, action == Action::"pay", resource)\nwhen { context.args.cents > 100000 };';
const DECISIONS = { allow: ["good", "allowed"], ask: ["warning", "asks"], deny: ["bad", "denied"] };
const decision = (name) => h(`span.badge.${DECISIONS[name][0]}`, DECISIONS[name][1]);

export async function show(main, api) {
  const [me, first] = await Promise.all([api.get("/v1/me"), api.get("/v1/policy")]);
  const store = `policy draft ${me.tenant} ${me.user}`;
  const kept = JSON.parse(sessionStorage.getItem(store));
  // `base` is the version that this person has seen, and `tried` is the replay of the text as it stands.
  let [base, saved, tried] = [kept?.base ?? first.version, first, null];
  const editor = h("textarea.mono", { rows: 9, spellcheck: "false", autocapitalize: "none", placeholder: `For example:\n\n${EXAMPLE}` }, kept?.text ?? first.text);
  const [line, results, news, earlier, status] = [errorLine(), h("div"), h("div"), h("div.stack"), h("span.muted")];
  const depth = select("How far back", [100, 500, 1000].map((runs) => [runs, `Last ${runs.toLocaleString("en-US")} runs`]));
  const draft = () => (editor.value.trim() ? editor.value : null);
  const isChanged = () => (draft() ?? "") !== (saved.text ?? "").replaceAll("\r\n", "\n");
  const edited = () => {
    isChanged() ? sessionStorage.setItem(store, JSON.stringify({ base, text: editor.value })) : sessionStorage.removeItem(store);
    [tried, line.textContent] = [null, ""];
    fill(results);
  };
  const startFrom = (text) => {
    editor.value = text ?? "";
    edited();
    editor.focus();
  };
  const restore = async (text) => {
    const isKept = !draft() || saved.versions.some((each) => each.text?.replaceAll("\r\n", "\n") === draft());
    if (isKept || (await confirmed({ title: "Replace your draft?", text: "It has not been saved.", button: "Replace" }))) startFrom(text);
  };
  const replay = action(line, async () => {
    const text = draft();
    const found = await api.post("/v1/policy/replay", { text, runs: Number(depth.value) }).catch((problem) => {
      // Rules that are pasted from a mail or a document often have these, and Cedar does not say where.
      const curly = editor.value.split("\n").findIndex((each) => /[“”„]/.test(each.replace(/"(\\.|[^"\\])*"|\/\/.*/g, "")));
      throw curly < 0 || problem.status >= 500 ? problem : new Error(`Line ${curly + 1} has curly quotes. Cedar takes only straight ones (").`);
    });
    if (text !== draft()) return;
    tried = found;
    fill(results, replayed(found)).querySelector("h2").scrollIntoView({ block: "nearest" });
  });
  const save = action(line, async () => {
    if (!isChanged()) return "This is the policy in force already.";
    if (!tried) throw new Error("Replay this draft first, to see what it would change.");
    const text = draft();
    const effect = text === null ? "Runs are then held only to their own profiles, and to the server's policy." : "It binds every run from its next call, also those that are under way.";
    const asked = { text: [h("p", effect), h("p", summary(tried)), unknownTools(tried)], button: text === null ? "End the policy" : "Save" };
    if (!(await confirmed({ title: text === null ? "End the standing policy?" : "Save the standing policy?", ...asked }))) return;
    try {
      saved = await (await api.send("PUT", "/v1/policy", { text, based_on: base })).json();
      base = saved.version;
      sessionStorage.removeItem(store);
    } finally {
      await refresh();
    }
    return text === null ? "The policy has ended." : `Version ${base} is in force.`;
  });
  const catchUp = (text) => () => {
    base = saved.version;
    startFrom(text === undefined ? editor.value : text);
    fill(news);
  };
  const refresh = await live(earlier, () => api.get("/v1/policy"), (policy) => {
    saved = policy;
    if (!isChanged()) base = policy.version;
    const newest = policy.versions.at(-1);
    status.textContent = policy.text === null ? "None is in force." : `Version ${policy.version} is in force, from ${shown(newest.by)}.`;
    fill(news, policy.version !== base && conflict(newest, catchUp));
    return history(policy, restore);
  }, { every: 5000 });
  editor.addEventListener("input", edited);
  fill(main, h("div.sheet.stack", h("div.row", h("h1", "Standing policy"), status),
    h("section.card.stack",
      h("p.muted", "These Cedar rules bind every run of this tenant, on top of its own profile, and can never allow more. Name the tool in each rule that reads an argument."),
      h("label", "Rules", editor),
      h("div.row", depth, h("button", { onclick: replay }, "Replay"), h("button.primary", { onclick: save }, "Save")), line),
    news, results, earlier));
}

function conflict({ by, version, text }, catchUp) {
  return h("section.card.stack.wait", { role: "alert" },
    h("h2.text", `${shown(by)} has ${text === null ? "ended the policy" : `saved version ${version}`} since you began`), text !== null && h("pre", shown(text)),
    h("p", "Your draft is still above. Copy into it what it should keep of theirs, since saving replaces the whole policy."),
    h("div.row", h("button", { onclick: catchUp() }, "Go on with my draft"), h("button", { onclick: catchUp(text) }, "Drop my draft")));
}

function summary({ runs, decisions, changed }) {
  if (!decisions) return "There are no past calls to try it on.";
  return `It would have changed ${changed || "none"} of ${plural(decisions, "decision")} in ${plural(runs, "run")}.`;
}

const unknownTools = ({ unknown_tools: names }) => names.length > 0 &&
  h("p.error", `Neither this server nor these runs have a tool named ${shown(names.join(" or "))}. If that is a slip, its rule stops nothing.`);

function replayed(found) {
  const rows = found.changes.map((each) => [
    [h("a", { href: link("runs", { run: each.run }) }, shown(each.tool)), h("div.mono.small.clip", shown(JSON.stringify(each.arguments)))],
    h("span.row", decision(each.was), "→", decision(each.now)), h("span.text.small", shown(each.reason)), shown(each.user), when(each.at),
  ]);
  const failing = found.changes.some(({ rule }) => rule.endsWith("_policy.error"));
  return h("section.stack", { "aria-label": "Replay" }, h("h2", { role: "status" }, summary(found)),
    unknownTools(found), failing && h("p.error", "A rule fails on some calls, and that denies them. It may read an argument that their tool does not have."),
    rows.length > 0 && h("div.card.flush", table(["Call", "Was → would be", "Why", "User", "When"], rows)),
    rows.length < found.changed && h("p.muted", `These are the newest ${rows.length}.`));
}

function history({ versions, home }, restore) {
  const version = ({ version, by, at, text, in_force }) => h("details",
    h("summary", `Version ${version}`, h("span.muted", ` · ${text === null ? "ended" : "saved"} by ${shown(by)} on ${when(at)} `), in_force && h("span.badge.good", "in force")),
    text === null ? h("p.muted", "There were no rules.")
      : h("div.stack", h("pre", shown(text)), h("div", h("button.small", { onclick: () => restore(text) }, "Put this in the editor"))));
  return [
    home !== null && h("section.card.stack", h("h2", "The server's policy"), h("p.muted", "It binds every tenant too, and only the operator can change it."), h("pre", shown(home))),
    versions.length > 0 && h("section.card.stack", h("h2", "Versions"), versions.toReversed().map((each) => keyed(each.version, each, version))),
  ];
}
