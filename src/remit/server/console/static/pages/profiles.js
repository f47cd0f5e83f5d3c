import { fill, h, link, select, shown, table } from "../dom.js";

export async function show(main, api, query) {
  const profiles = await api.get("/v1/agent-profiles");
  const chosen = profiles.find(({ name }) => name === query.get("name")) ?? profiles[0];
  const [path, against] = [`/v1/agent-profiles/${encodeURIComponent(chosen.name)}`, query.get("against")];
  const [written, { authority }, changes] = await Promise.all([
    api.get(path), api.get(`${path}/authority`), against && api.get(`${path}/diff?${new URLSearchParams({ against })}`),
  ]);
  const others = profiles.filter((each) => each !== chosen).map(({ name }) => [name, name]);
  const compare = ({ target }) => location.assign(link("profiles", { name: chosen.name, against: target.value }));
  const side = (value) => (value === null ? h("span.muted", "unset") : h("span.mono.text", shown(value)));
  const rows = (changes || []).map(({ path, before, after, widens }) =>
    [h("span.mono", shown(path)), side(before), side(after), widens && h("span.badge.bad", "widens authority")]);
  fill(main, h("div.sheet.stack", h("h1", "Profiles"), h("div.split.picker",
    h("nav.card.stack.profiles", { "aria-label": "Profiles" }, profiles.map(({ name }) =>
      h("a.item.clip", { href: link("profiles", { name }), "aria-current": name === chosen.name && "page" }, shown(name)))),
    h("div.stack",
      h("section.card.stack",
        h("div.row", h("h2.grow", shown(chosen.name)), select("Compare with", [["", "Compare with…"], ...others], against, compare)),
        chosen.description && h("p", shown(chosen.description)),
        h("h3", "What it may do"), h("ul", authority.map((sentence) => h("li.text", shown(sentence)))),
        h("p.muted.small.mono.text", chosen.digest),
        h("details", h("summary.muted", "The profile as written"), h("pre", shown(written)))),
      changes && h("div.card.flush", rows.length ? table(["Field", shown(against), shown(chosen.name), "Effect"], rows) : h("p.state", "They are the same."))))));
}
