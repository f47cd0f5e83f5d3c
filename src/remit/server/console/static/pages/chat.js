import { fill, h, link, shown } from "../dom.js";
import "../remit-chat.js";

export async function show(main, api, query) {
  const rail = h("nav.rail", { "aria-label": "Sessions" });
  const list = async (current) => {
    const sessions = (await api.get("/v1/threads")).filter(({ turns }) => turns);
    fill(rail, h("a.button", { href: "/console/chat" }, "New chat"), sessions.map(({ id, title }) =>
      h("a.item.clip", { href: link("chat", { thread: id }), "aria-current": id === current && "page" }, shown(title ?? "Erased"))));
  };
  const onturn = ({ detail }) => {
    history.replaceState(null, "", link("chat", detail));
    list(detail.thread);
  };
  await list(query.get("thread"));
  fill(main, h("div.chat", rail, h("remit-chat", { thread: query.get("thread"), "run-link": "/console/runs?run=", onturn })));
}
