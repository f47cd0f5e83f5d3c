// The Markdown that models write, as nodes. HTML stays text, and an image is named but never loaded.
import { h, table } from "./dom.js";

const INLINE = /`([^`]+)`|(!?)\[([^\][]{0,300})\]\(([^\s()]{1,2000})\)|\*\*(.{1,2000}?)\*\*|\*(?=\S)([^*]{1,2000})\*/g;
const ITEM = /^(\s*)([-*+]|\d+[.)]) +(.*)/;
const BLOCK = /^(```|#{1,6} |>|\s*([-*+]|\d+[.)]) |\s*$)/;
const MAX_DEPTH = 8;

export const markdown = (text) => h("div.markdown.stack", blocks(text.split(/\r?\n/), 0));

function inline(text) {
  const nodes = [];
  let done = 0;
  for (const found of text.matchAll(INLINE)) {
    const [whole, code, image, label, address, strong, emphasis] = found;
    nodes.push(text.slice(done, found.index));
    done = found.index + whole.length;
    if (code) nodes.push(h("code", code));
    else if (strong) nodes.push(h("strong", inline(strong)));
    else if (emphasis) nodes.push(h("em", emphasis));
    else if (image) nodes.push(h("span.muted", `[image: ${label || address}]`));
    else if (!/^(https?:\/\/|mailto:)/i.test(address)) nodes.push(whole);
    else nodes.push(h("a", { href: address, title: address, target: "_blank", rel: "noopener noreferrer" }, label));
  }
  return [...nodes, text.slice(done)];
}

function blocks(lines, depth) {
  if (depth > MAX_DEPTH) return h("p.text", lines.join("\n"));
  const nodes = [];
  const take = (belongs) => {
    const end = lines.findIndex((line) => !belongs(line));
    return lines.splice(0, end < 0 ? lines.length : end);
  };
  const cells = (line) => line.trim().replace(/^\||\|$/g, "").split("|").map((cell) => inline(cell.trim()));
  while (lines.length) {
    const line = lines.shift();
    const item = ITEM.exec(line);
    if (line.startsWith("```")) {
      nodes.push(h("pre", take((next) => !next.startsWith("```")).join("\n")));
      lines.shift();
    } else if (/^#{1,6} /.test(line)) {
      nodes.push(h("h3", inline(line.replace(/^#+ /, ""))));
    } else if (line.startsWith(">")) {
      const quoted = [line, ...take((next) => next.startsWith(">"))].map((each) => each.replace(/^> ?/, ""));
      nodes.push(h("blockquote.stack", blocks(quoted, depth + 1)));
    } else if (item) {
      nodes.push(list(item, [line, ...take((next) => ITEM.test(next) || /^\s+\S/.test(next))], depth));
    } else if (line.includes("|") && /^[\s|:]*-[\s|:-]*$/.test(lines[0] ?? "")) {
      nodes.push(table(cells(line), take((next) => next.includes("|")).slice(1).map(cells)));
    } else if (line.trim()) {
      nodes.push(h("p.text", inline([line, ...take((next) => !BLOCK.test(next))].join("\n"))));
    }
  }
  return nodes;
}

function list([, indent, marker], lines, depth) {
  const items = [];
  for (const line of lines) {
    const item = ITEM.exec(line);
    if (item && item[1].length <= indent.length) items.push([item[3]]);
    else items.at(-1).push(line.replace(/^ {1,3}/, ""));
  }
  const start = parseInt(marker, 10);
  return h(Number.isNaN(start) ? "ul" : "ol", { start: start || null }, items.map((item) => h("li", blocks(item, depth + 1))));
}
