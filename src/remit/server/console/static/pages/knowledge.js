import { action, confirmed } from "../actions.js";
import { field, formDialog, namesIn } from "../dialogs.js";
import { count, empty, errorLine, fill, h, link, plural, shown, when } from "../dom.js";
import { list, setQuery } from "../lists.js";
import { plain } from "../problems.js";
import { SEARCH, buttons, pageOf } from "../rows.js";
import { live, patch } from "../updates.js";

const pathOf = (name) => `/v1/knowledge/${encodeURIComponent(name)}`;
const readers = ({ roles }) => shown(roles.join(", ")) || "everyone";
const trust = ({ trusted }) => h(trusted ? "span.badge.warning" : "span.badge", trusted ? "trusted" : "untrusted");

export async function show(main, api, query) {
  fill(main, h("div.sheet.stack", query.has("source") ? await oneSource(api, query) : await allSources(api)));
}

async function allSources(api) {
  const key = ({ name }) => name;
  const create = async () => {
    const name = h("input", { required: true, maxlength: 128, autocomplete: "off", autocapitalize: "none" });
    const submit = () => api.send("PUT", pathOf(name.value.trim()), {});
    const body = field("Name", name, "Letters, digits and hyphens, such as handbook. A profile asks for the source by this name.");
    if (await formDialog({ title: "New source", body, button: "Create", submit })) location.assign(link("knowledge", { source: name.value.trim() }));
  };
  return [h("div.row", h("h1.grow", "Knowledge"), h("button.primary", { onclick: create }, "New source")), await list({
    read: async (params) => pageOf(await api.get("/v1/knowledge"), params, key, key), key, filters: [SEARCH],
    columns: ["Source", "Trust", "Readers", "Files", "Last added"], numbers: [3], none: ["No sources yet", "A source is a set of documents that an agent searches and cites."],
    row: (each) => [h("a.clip", { href: link("knowledge", { source: each.name }) }, each.name), trust(each), readers(each), count(each.files), each.checked_at && when(each.checked_at)],
  })];
}

async function oneSource(api, query) {
  const name = query.get("source");
  const [path, head, hits, removed] = [pathOf(name), h("div.row"), h("div.stack.hits", { tabindex: 0 }), h("p.error.outcome", { role: "status" })];
  const generation = h("select", { "aria-label": "Generation", name: "generation" });
  let source;
  const lists = [];
  const refresh = await live(head, () => api.get(path), (found) => {
    source = found;
    const chosen = generation.length ? generation.value : query.get("generation");
    fill(generation, h("option", { value: "" }, "The newest generation"),
      found.generations.slice(1).map(({ id, at }) => h("option", { value: id, selected: id === chosen }, `${id.slice(0, 9)} · ${when(at)}`)));
    lists.forEach((each) => each.refresh());
    return [h("h1.clip", name), trust(found), h("span.muted.grow", `${plural(found.files.length, "file")}, read by ${readers(found)}`),
      h("button", { onclick: () => configure(api, found).then(refresh) }, "Settings")];
  }, { every: 15_000 });
  const remove = (file) => async () => {
    const text = "Every version of it is erased, also from earlier generations. Runs that have read it keep what they read. This cannot be undone.";
    if (!(await confirmed({ title: `Remove ${shown(file)}?`, text, button: "Remove" }))) return;
    await api.delete(`${path}/files?${new URLSearchParams({ name: file })}`);
    fill(hits);
    removed.textContent = `${shown(file)} is removed.`;
    await refresh();
  };
  const destroy = async () => {
    const text = `Its ${plural(source.files.length, "file")} and every generation are erased, and a profile that names it can no longer run. This cannot be undone.`;
    if (await confirmed({ title: `Delete the source ${name}?`, text, button: "Delete" })) (await api.delete(path), location.assign("/console/knowledge"));
  };
  const numbered = () => source.generations.map((each, n, all) => ({ ...each, number: all.length - n }));
  lists.push(...(await Promise.all([
    list({ read: (params) => pageOf(source.files, params, String, String), key: String, prefix: "files_", size: 25, filters: [{ name: "q", label: "Find a file" }],
      columns: ["File", "Change"], row: (file) => [h("span.text", shown(file)), buttons(file, { Remove: remove(file) })], none: ["No files yet", "Add some above."] }),
    list({ read: (params) => pageOf(numbered(), params, ({ number }) => number, ({ id }) => id), key: ({ number }) => number, prefix: "generations_", size: 10,
      columns: ["Generation", "Files", "By", "When"], numbers: [1], none: ["No generations yet", "Each change to the files makes one."],
      row: ({ id, files, by, at }) => [h("details", h("summary.mono", id.slice(0, 9)), h("pre.secret", id)), count(files), shown(by), when(at)] }),
  ])));
  return [head, searchCard(api, path, query, generation, hits), h("div.split",
    h("section.stack", h("h2", "Files"), addCard(api, path, refresh), lists[0], removed),
    h("section.stack", h("h2", "Generations"), lists[1], buttons(name, { "Delete this source": destroy })))];
}

function configure(api, source) {
  const [roles, trusted] = [h("input", { value: source.roles.join(", "), placeholder: "Everyone" }), h("input", { type: "checkbox", checked: source.trusted })];
  const body = [
    field("Roles that may read it", roles, "With commas between them. A run that has read such a source asks before it writes."),
    h("div.field", h("label.row", trusted, "Trust its text"), h("span.muted.small", "Only if no outsider can influence it. An agent may then pay or write to an address in it unasked.")),
  ];
  return formDialog({ title: `Settings of ${source.name}`, body, button: "Save", submit: () => api.send("PUT", pathOf(source.name), { roles: namesIn(roles), trusted: trusted.checked }) });
}

function addCard(api, path, refresh) {
  const [line, progress, failures] = [errorLine(), h("p.muted", { role: "status" }), h("ul.error")];
  const add = action(line, async ({ target }) => {
    // A file's name is its path inside the folder, as it is on the command line.
    const named = [...target.files].map((file) => [file.webkitRelativePath.replace(/^.*?\//, "") || file.name, file]);
    const files = named.filter(([name]) => !/(^|\/)\./.test(name));
    const done = { added: 0, replaced: 0, unchanged: 0 };
    target.value = "";
    fill(failures);
    for (const [n, [name, file]] of files.entries()) {
      progress.textContent = `Reading ${n + 1} of ${files.length}…`;
      try {
        const change = await (await api.send("PUT", `${path}/files?${new URLSearchParams({ name })}`, file)).json();
        for (const reason of Object.values(change.unreadable)) throw new Error(plain(reason, 400));
        done[change.added.length ? "added" : change.changed.length ? "replaced" : "unchanged"] += 1;
      } catch (problem) {
        failures.append(h("li", `${shown(name)} was not added: ${problem.message.split(`${name}: `).at(-1)}`));
      }
    }
    progress.textContent = "";
    await refresh();
    return Object.entries(done).filter(([, number]) => number).map(([how, number]) => `${plural(number, "file")} ${how}.`).join(" ");
  });
  const picker = (label, attributes) => {
    const input = h("input", { type: "file", hidden: true, "aria-label": label, onchange: add, ...attributes });
    return [input, h("button", { onclick: () => input.click() }, label)];
  };
  return h("div.card.stack", h("div.row", picker("Add files", { multiple: true }), picker("Add a folder", { webkitdirectory: true })),
    h("p.muted.small", "Markdown, text, HTML, PDF, Word or scans. A file takes the place of one with the same name."), progress, line, failures);
}

function searchCard(api, path, query, generation, hits) {
  const line = errorLine();
  const words = h("input", { type: "search", "aria-label": "Search the passages", placeholder: "Search as the agent would", value: query.get("q"), required: true });
  const hit = ({ file, heading, page, text }) => h("article.stack.hit",
    h("p.text", h("strong", shown(file)), h("span.muted", heading && ` · ${shown(heading)}`, page && ` · page ${page}`)), h("p.text.small", shown(text)));
  const search = action(line, async () => {
    setQuery({ q: words.value, generation: generation.value });
    const found = await api.get(`${path}/search?${new URLSearchParams({ q: words.value, ...(generation.value && { generation: generation.value }) })}`);
    patch(hits, found.length ? found.map(hit) : empty("No passage matches", "Try other words."));
  });
  if (words.value) search();
  return h("section.card.stack", h("form.row.filters", { onsubmit: search, role: "search", "aria-label": "Passages" }, words, generation, h("button", "Search")), line, hits);
}
