// How a call looks in a conversation: a tool card, a view or a citation.
import { action } from "./actions.js";
import { badge, errorLine, facts, h, shortened, shown, stat, table } from "./dom.js";
import { markdown } from "./markdown.js";

export const CITING = ["add_citation", "knowledge_cite"]; // Their files open from the citation.
const COMPONENTS = {
  heading: ({ text }) => h("h4", text),
  text: ({ text }) => h("p.text", text),
  code: ({ text }) => h("pre", text),
  badge: ({ text, tone }) => h(`span.badge.${tone ?? ""}`, text),
  stat: ({ label, value }) => stat(label, value),
  key_value: ({ items }) => facts(items.map(({ key, value }) => [key, value])),
  table: ({ columns, rows }) => table(columns, rows, columns.flatMap((_, n) => (typeof rows[0]?.[n] === "number" ? [n] : []))),
};

export function callCard(api, run, call, renderers = {}) {
  if (call.status === "completed" && call.tool === "render_ui") return view(call.arguments, { ...COMPONENTS, ...renderers });
  if (call.status === "completed" && CITING.includes(call.tool)) return citation(api, run, call);
  const brief = Object.values(call.arguments).map((value) => (typeof value === "string" ? value : JSON.stringify(value))).join(", ");
  const body = call.tool === "submit_plan" && typeof call.arguments.plan === "string" ? markdown(call.arguments.plan) : null;
  return h("details.card.call",
    h("summary.row", h("strong.mono", shown(call.tool)), h("span.muted.small.clip.grow", shortened(brief)),
      call.edited && badge("edited"), badge(call.status)),
    h("div.stack",
      body ?? h("pre", { tabindex: 0 }, shown(call.arguments)),
      call.result !== null && h("pre", { tabindex: 0 }, shown(call.result)),
      call.rule && h("p.muted.small", "Rule ", h("code", call.rule))));
}

function view({ title, view: parts }, renderers) {
  // A component that has no renderer, or whose renderer fails, shows its data.
  const draw = (part) => {
    try {
      return renderers[part.type](part);
    } catch {
      return h("pre", shown(part));
    }
  };
  return h("section.card.stack", h("h3", title), h("div.view", parts.map(draw)));
}

function citation(api, run, { arguments: { file, path = file, quote }, result }) {
  const error = errorLine();
  const open = action(error, async () => {
    const bytes = new Uint8Array(await (await api.artifact(run, result.digest)).arrayBuffer());
    const lines = new TextDecoder({ 255: "utf-16le", 254: "utf-16be" }[bytes[0]] ?? "utf-8").decode(bytes).split("\n");
    const quoted = h("mark", lines[result.line - 1]);
    const around = (from, to) => lines.slice(Math.max(0, from), to).join("\n");
    const dialog = h("dialog.card", { "aria-label": path, onclose: () => dialog.remove() }, h("div.stack",
      h("div.row", h("strong.grow.clip", shown(path)), h("button", { onclick: () => dialog.close() }, "Close")),
      h("pre", { tabindex: 0 }, around(result.line - 500, result.line - 1), "\n", quoted, "\n", around(result.line, result.line + 500)),
      h("p.muted.small.text", `As it was when it was cited: ${result.digest}`)));
    error.after(dialog);
    dialog.showModal();
    quoted.scrollIntoView({ block: "center" });
  });
  return h("div.markdown", h("blockquote", h("span.text", `“${quote}” `),
    h("button.small", { onclick: open }, `${shown(path)}, line ${result.line}`)), error);
}

/** What the journal holds of a run's outside effects, whatever its answer says. */
export function effectsNote({ effects, status, retry_of: earlier, turn }) {
  if (!effects || (!effects.length && ["running", "waiting"].includes(status))) return null;
  const since = earlier ? " in this retry" : turn > 1 ? " in this turn" : "";
  const line = ({ tool, arguments: given, status }) =>
    h("li.text", h("strong", shown(tool)), " ", h("span.mono", shortened(JSON.stringify(given))), status === "in_doubt" && [" ", badge(status)]);
  return h("div.effects.small", { role: "note", "aria-label": "Outside effects" },
    h("p.muted", effects.length ? `Outside effects${since}:` : `No outside effects${since}.`), effects.length > 0 && h("ul", effects.map(line)));
}
