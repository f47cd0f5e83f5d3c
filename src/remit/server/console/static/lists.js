// A list that searches, filters and pages, with all of that in the URL.
import { empty, h, select, table } from "./dom.js";
import { keyed, live } from "./updates.js";

/** Filters for a span of days. They are sent as times, so that a day is the reader's own. */
export const DATES = [{ name: "since", label: "From", type: "date", time: "00:00" }, { name: "until", label: "To", type: "date", time: "23:59:59.999" }];

/** Sets or, for an empty value, removes parameters of the page's URL, with no reload. */
export function setQuery(changes, { push = false } = {}) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(changes)) value ? url.searchParams.set(name, value) : url.searchParams.delete(name);
  history[push ? "pushState" : "replaceState"](null, "", url);
}

/**
 * Resolves to a live list's node, which has a `refresh()`.
 * - `read(params)` gets the filters that are set, `limit` and the cursor, as URLSearchParams, and gives an array.
 * - `filters` are `{name, label}`, with `options` ([value, text] pairs) for a choice or `type: "date"`.
 * - `columns`, `numbers` and `row(item, refresh)` make a table. Or `draw(items, refresh, asked)` makes anything else, where
 *   `asked` has the filters and the cursor that are set.
 * - `key(item)` is its identity, and the value of the `cursor` parameter for the page after it.
 * - `none` is the title and hint of a list with nothing in it; without it, `draw` is called then too.
 * - `prefix` keeps two lists of one page apart in the URL.
 */
export async function list({ read, filters = [], columns, numbers, row, draw, none, key = (item) => item.id, cursor = "before", size = 50, prefix = "", every = 5000 }) {
  const area = h("div.stack");
  const current = (name) => new URLSearchParams(location.search).get(prefix + name) ?? "";
  const page = async () => {
    const asked = Object.fromEntries([...filters.map(({ name }) => name), cursor].map((name) => [name, current(name)]).filter(([, value]) => value));
    const days = DATES.filter((each) => filters.includes(each) && /^\d{4}-\d\d-\d\d$/.test(asked[each.name]));
    const times = days.map(({ name, time }) => [name, new Date(`${asked[name]}T${time}`).toISOString()]);
    return { asked, found: await read(new URLSearchParams({ ...asked, ...Object.fromEntries(times), limit: size + 1 })) };
  };
  const turnTo = (value) => async () => {
    setQuery({ [prefix + cursor]: value }, { push: true });
    await refresh();
    node.scrollIntoView({ block: "start" });
  };
  const show = ({ asked, found }, again) => {
    const items = found.slice(0, size);
    const next = found.length > size && key(items.at(-1));
    const nothing = () => (Object.keys(asked).length ? empty("Nothing matches", "Try other words, or fewer filters.") : empty(...none));
    return [
      !items.length && none ? nothing() : draw ? draw(items, again, asked)
        : h("div.card.flush", table(columns, items, numbers, (item, tr) => keyed(key(item), item, () => tr(row(item, again))))),
      (asked[cursor] || next) && keyed("pager", [asked[cursor], next], () => h("div.row.pager",
        asked[cursor] && h("button", { onclick: turnTo("") }, "First page"),
        next && h("button", { onclick: turnTo(next) }, "Next page"))),
    ];
  };
  let typing;
  const changed = (name, pause) => ({ target }) => {
    setQuery({ [prefix + name]: target.value.trim(), [prefix + cursor]: "" });
    clearTimeout(typing);
    typing = setTimeout(refresh, pause);
  };
  const inputs = filters.map(({ name, label, options, type = "search" }) => options
    ? select(label, options, current(name), changed(name, 0))
    : h("input", { type, "aria-label": label, placeholder: label, value: current(name), oninput: changed(name, 250) }));
  const labelled = (input, n) => (input.type === "date" ? h("label.row", h("span.muted.small", filters[n].label), input) : input);
  const node = h("div.stack", inputs.length > 0 && h("div.row.filters", { role: "search" }, inputs.map(labelled)), area);
  const refresh = await live(area, page, show, { every });
  addEventListener("popstate", () => {
    inputs.forEach((input, n) => (input.value = current(filters[n].name)));
    refresh();
  });
  return Object.assign(node, { refresh });
}
