import { action, confirmed } from "../actions.js";
import { errorLine, fill, h, link, shown } from "../dom.js";
import { list, setQuery } from "../lists.js";
import "../remit-chat.js";
import { keyed } from "../updates.js";

const ERASES = "Its messages, files and follow-ups are erased for good.";
const STAYS = "It leaves your list for good, and its follow-ups are cancelled. It had an outside effect, an approval or a refusal, so its runs stay in the record.";

export async function show(main, api) {
  const current = () => new URLSearchParams(location.search).get("thread");
  const path = () => `/v1/threads/${encodeURIComponent(current())}`;
  const go = (thread) => (event) => {
    if (event?.metaKey || event?.ctrlKey || event?.shiftKey) return;
    event?.preventDefault();
    setQuery({ thread }, { push: true });
    open();
  };
  const item = ({ id, title, current }) =>
    h("a.item.clip", { href: link("chat", { thread: id }), "aria-current": current && "page", onclick: go(id) }, shown(title ?? "Erased"));
  const threads = await list({
    read: async (params) => (await api.get(`/v1/threads?${params}`)).map((each) => ({ ...each, current: each.id === current() })),
    filters: [{ name: "text", label: "Search chats" }],
    draw: (found) => h("div.threads", found.filter(({ turns }) => turns).map((each) => keyed(each.id, each, item))),
    none: ["", "Your chats will be listed here."],
    every: 15_000,
  });

  const [title, error] = [h("h1.clip.grow"), errorLine()];
  const name = h("input.grow", { "aria-label": "Name of this chat", maxlength: 200, onkeydown: ({ key }) => key === "Escape" && renaming(false) });
  let written = ""; // The heading spells out hidden characters, and the name must not take that on.
  const entitle = (text) => (title.textContent = shown((written = text)));
  const renaming = (on) => {
    [form.hidden, heading.hidden, name.value] = [!on, on, written];
    (on ? name : rename).focus();
    if (on) name.select();
  };
  const saveName = action(error, async () => {
    entitle((await (await api.send("PATCH", path(), { title: name.value })).json()).title ?? "Erased");
    renaming(false);
    await threads.refresh();
  });
  const remove = action(error, async () => {
    const [asked, thread] = [path(), await api.get(path())];
    if (thread.active_run) throw new Error("This chat has a turn that has not ended. Stop it first.");
    if (!await confirmed({ title: `Delete “${shown(thread.title ?? "Erased")}”?`, text: thread.on_record ? STAYS : ERASES, button: "Delete chat" })) return;
    await api.delete(asked);
    setQuery({ thread: null });
    open();
    return "The chat is deleted.";
  });
  const rename = h("button.quiet", { onclick: () => renaming(true) }, "Rename");
  const tools = h("span.row", rename, h("button.quiet", { onclick: remove }, "Delete"));
  const browse = h("button.browse", { "aria-expanded": "false", onclick: () => (browse.ariaExpanded = page.classList.toggle("browsing")) }, "Chats");
  const heading = h("div.row", browse, title, tools);
  const form = h("form.row", { hidden: true, onsubmit: saveName }, name, h("button.primary", "Save"), h("button", { type: "button", onclick: () => renaming(false) }, "Cancel"));

  const onturn = ({ detail }) => (setQuery(detail), (error.textContent = ""), threads.refresh());
  const onread = ({ detail }) => (entitle(detail.title ?? "Chat"), (tools.hidden = false));
  const chat = h("remit-chat", { "run-link": "/console/runs?run=", onturn, onread });
  const rail = h("nav.rail", { "aria-label": "Chats" }, h("a.button", { href: "/console/chat", onclick: go(null) }, "New chat"), threads);
  const page = h("div.chat", h("header", heading, form, error), rail, chat);
  function open() {
    if (chat.getAttribute("thread") !== (current() ?? "")) [title.textContent, tools.hidden] = [current() ? "Chat" : "New chat", true];
    chat.setAttribute("thread", current() ?? "");
    [form.hidden, heading.hidden, error.textContent, browse.ariaExpanded] = [true, false, "", false];
    page.classList.remove("browsing");
    threads.refresh();
  }
  addEventListener("popstate", open);
  open();
  fill(main, page);
}
