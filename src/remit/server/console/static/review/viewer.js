// A document's whole page, with the source of the chosen value highlighted. The sandbox drew the picture, with ids masked.
import { empty, fill, h, shown } from "../dom.js";
import { artifactUrl } from "../pictures.js";
import { labelOf } from "../problems.js";

export const findingsOf = ({ fields, details }) => ({ ...fields, ...details });

export class Viewer {
  #shown = null;
  #place = null;
  #page = null;
  #title = h("strong.clip.grow");
  #pager = h("span.row");
  #frame = h("div.frame", { tabindex: 0, role: "group", "aria-label": "The page" });

  constructor(run) {
    this.run = run;
    const zoom = h("button.small", { "aria-pressed": "false", onclick: () => ((zoom.ariaPressed = this.#frame.classList.toggle("zoomed")), this.#centre()) }, "Zoom");
    this.close = h("button.small.on-phone", { onclick: () => this.#open(false) }, "Close");
    this.node = h("aside.card.viewer", { "aria-label": "Document", onkeydown: ({ key }) => key === "Escape" && this.#open(false) },
      h("div.row", this.#title, this.#pager, zoom, this.close), this.#frame);
  }

  /** On a phone, where it is not always in view. */
  open() {
    this.opener = document.activeElement;
    this.#open(true);
    this.#centre();
  }

  #open(open) {
    this.node.classList.toggle("open", open);
    (open ? this.close : this.opener)?.focus({ preventScroll: true });
  }

  show(document, field, page) {
    const [value, images] = [findingsOf(document)[field], document.images ?? {}];
    const pages = Object.keys(images).map(Number);
    const isSamePlace = this.#place === (this.#place = JSON.stringify([document.id, field]));
    this.#page = page ??= (isSamePlace && this.#page) || (value?.page ?? pages[0]); // A page that was turned to stays.
    const digest = images[page] ?? value?.crop; // An older packet has only crops.
    const box = images[page] && value?.page === page ? value.box : null;
    if (this.#shown === (this.#shown = JSON.stringify([document.id, field, page, digest, box]))) return;
    const turn = (step, text, label) => {
      const onclick = () => this.show(document, field, pages.at((pages.indexOf(page) + step) % pages.length)) || this.#pager.querySelector(`[aria-label="${label}"]`).focus();
      return h("button.small", { "aria-label": label, onclick }, text);
    };
    this.#title.textContent = shown(document.id);
    fill(this.#pager, pages.length > 1 && [turn(-1, "‹", "Page before"), h("span.muted.small", `Page ${page}`), turn(1, "›", "Page after")]);
    if (!digest) return void fill(this.#frame, document.status === "unreadable" ? empty("No page to show", "This file could not be opened. Look at your own copy.") : empty("No page to show", "Choose a value to see where it stands."));
    const src = artifactUrl(this.run, digest);
    const kept = this.#frame.querySelector("img");
    const onerror = () => image.isConnected && ((this.#shown = null), fill(this.#frame, empty("The page could not be loaded", "Choose a value to try again.")));
    const image = kept?.getAttribute("src") === src ? kept : h("img", { src, onerror });
    const sheet = h("div.page", Object.assign(image, { alt: `Page ${page} of ${document.id}` }));
    fill(this.#frame, sheet);
    const highlight = () => {
      if (!box || !sheet.isConnected) return;
      const [left, top, right, bottom] = box.map((pixels, n) => (100 * pixels) / (n % 2 ? image.naturalHeight : image.naturalWidth));
      const style = { left: `${left}%`, top: `${top}%`, width: `${right - left}%`, height: `${bottom - top}%` };
      sheet.append(h("span.source", { role: "img", "aria-label": `Where ${(value.label ?? labelOf(field)).toLowerCase()} is on the page`, style }));
      this.#centre();
    };
    image.decode().then(highlight, () => {});
  }

  #centre() {
    const [source, frame] = [this.#frame.querySelector(".source"), this.#frame];
    if (source) frame.scrollTo(source.offsetLeft + source.offsetWidth / 2 - frame.clientWidth / 2, source.offsetTop - frame.clientHeight / 2);
  }
}
