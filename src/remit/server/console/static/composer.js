// Where a turn is written, with its choices, attachments and file mentions. What is not sent yet outlives a reload.
import { action } from "./actions.js";
import { errorLine, fill, h, select, shown } from "./dom.js";
import { freeName } from "./pictures.js";

const EFFORTS = [["", "Default effort"], ["low", "Low effort"], ["medium", "Medium effort"], ["high", "High effort"]];

// A picker's first option is not sent. Another profile may name its own choice, so the default must not stand there.
function leaveToProfile(picker, text, leave) {
  if (!picker || picker.length < 2) return;
  const untouched = picker.selectedIndex === 0;
  picker.querySelector('option[value=""]')?.remove();
  if (leave) picker.prepend(h("option", { value: "" }, text));
  if (untouched) picker.selectedIndex = 0;
}

/** The profile, harness, model, effort and plan mode. In a narrow place they fold away behind a button that names them. */
class Options {
  #plan = h("input", { type: "checkbox" });
  #pickers;

  constructor(offered) {
    const picker = (label, names) => names.length > 0 && select(label, names.map((name) => [name, name]));
    const all = { profile: picker("Profile", offered.profiles), harness: picker("Harness", offered.harnesses), model: picker("Model", offered.models), effort: select("Effort", EFFORTS) };
    this.#pickers = new Map(Object.entries(all).filter(([, each]) => each));
    this.node = h("div.row.options", { onchange: () => this.#changed() }, [...this.#pickers.values()], h("label.row", this.#plan, "Plan first"));
    const onclick = () => (this.toggle.ariaExpanded = this.node.classList.toggle("open"));
    this.toggle = h("button.quiet.clip.fold", { type: "button", "aria-expanded": "false", onclick }, "Options");
  }

  get chosen() {
    const picked = [...this.#pickers].filter(([, each]) => each.selectedIndex > 0).map(([name, each]) => [name, each.value]);
    return { ...Object.fromEntries(picked), plan: this.#plan.checked };
  }

  /** A profile that has left the catalog stays chosen, so that the turn is refused and does not run under a wider one. */
  set chosen(chosen) {
    for (const [name, each] of this.#pickers) {
      const isOffered = [...each.options].some(({ value }) => value === chosen[name]);
      const stays = chosen[name] && ["profile", "effort"].includes(name);
      if (stays && !isOffered) each.append(h("option", { value: chosen[name] }, shown(chosen[name])));
      if (stays || isOffered) each.value = chosen[name];
      else each.selectedIndex = 0;
      if (name === "profile") this.#changed();
    }
    this.#plan.checked = Boolean(chosen.plan);
    this.#changed();
  }

  #changed() {
    for (const name of ["harness", "model"]) leaveToProfile(this.#pickers.get(name), `Profile's ${name}`, this.#pickers.get("profile")?.selectedIndex > 0);
    const { plan, ...picked } = this.chosen;
    this.toggle.textContent = shown([...Object.values(picked), plan && "Plan first"].filter(Boolean).join(" · ") || "Options");
  }
}

export class Composer {
  #attached = [];
  #uploads = Promise.resolve();
  #after = null; // The turn after which the options were chosen.
  #suggested = 0;
  #draftName;
  knownFiles = [];

  /** `draftName()` says under which name the draft is kept. */
  constructor(api, offered, draftName, { send, stop }) {
    [this.api, this.#draftName, this.options, this.error] = [api, draftName, new Options(offered), errorLine()];
    const onsubmit = action(this.error, async () => {
      if (this.send.hidden || !this.text.value.trim()) return;
      const [content, name] = [this.text.value, draftName()];
      await this.#uploads;
      const files = [...this.#attached];
      await send({ content, attachments: files.map(({ id }) => id), ...this.options.chosen });
      if (this.text.value.startsWith(content)) this.text.value = this.text.value.slice(content.length).trimStart();
      stored(name, null);
      this.#show(this.#attached.filter((each) => !files.includes(each)));
    });
    const attach = (event, files) => {
      if (files.length) event.preventDefault();
      this.#attach([...files]);
    };
    const chooser = h("input", { type: "file", multiple: true, hidden: true, onchange: (event) => (attach(event, chooser.files), (chooser.value = "")) });
    // A spreadsheet copies its cells as text and as a picture. The text is what is meant.
    const onpaste = (event) => event.clipboardData.types.includes("text/plain") || attach(event, event.clipboardData.files);
    const placeholder = "Message the agent. Type @ to mention a file.";
    this.text = h("textarea", { "aria-label": "Message", rows: 1, placeholder, onpaste, onkeydown: (event) => this.#onKey(event), oninput: () => this.#suggest() });
    [this.chips, this.progress, this.mentions] = [h("div.row"), h("div.row.muted.small", { role: "status" }), h("div.row")];
    this.send = h("button.primary", "Send");
    this.stop = h("button", { type: "button", hidden: true, onclick: action(this.error, stop) }, "Stop");
    const keep = () => this.#keep();
    this.node = h("form.card.stack.composer",
      { onsubmit, oninput: keep, onchange: keep, ondrop: (event) => attach(event, event.dataTransfer.files), ondragover: (event) => event.preventDefault() },
      this.chips, this.progress, this.text, this.mentions,
      h("div.row.small.tools", chooser, h("button.quiet", { type: "button", onclick: () => chooser.click() }, "Attach"),
        this.options.toggle, this.options.node, this.stop, this.send),
      this.error);
    const draft = stored(draftName());
    if (draft) {
      [this.text.value, this.options.chosen, this.#after] = [draft.text, draft.chosen, draft.after];
      this.#show(draft.attached);
    }
  }

  set busy(busy) {
    [this.send.hidden, this.stop.hidden] = [busy, !busy];
  }

  /** Takes the options of the thread's last turn, unless the person has chosen others since that turn. */
  follow(turn, choices) {
    if (turn === this.#after) return;
    if (choices) this.options.chosen = choices;
    this.sent(turn);
  }

  sent(turn) {
    this.#after = turn;
    this.#keep();
  }

  #keep() {
    stored(this.#draftName(), { text: this.text.value, attached: this.#attached, chosen: this.options.chosen, after: this.#after });
  }

  /** A turn waits for its uploads, and is not sent if one of them fails meanwhile. */
  #attach(files) {
    const earlierFailures = this.#uploads.then(() => [], ({ message }) => [message]);
    const mine = (this.#uploads = earlierFailures.then(async (failures) => {
      for (const file of files) {
        fill(this.progress, `Uploading ${shown(file.name)}…`);
        const name = freeName(file.name, this.#attached.map((each) => each.name));
        await this.api.upload(new File([file], name)).then(
          ({ id }) => this.#show([...this.#attached, { id, name }]),
          (problem) => failures.push(`${shown(name)} was not attached. ${problem.message}`));
      }
      fill(this.progress);
      this.error.textContent = failures.join(" ");
      if (failures.length) throw new Error(failures.join(" "));
    }));
    mine.catch(() => this.#uploads === mine && (this.#uploads = Promise.resolve()));
  }

  #show(attached) {
    this.#attached = attached;
    const remove = (file) => () => (this.#show(this.#attached.filter((each) => each !== file)), this.text.focus());
    fill(this.chips, attached.map((file) =>
      h("button.small.clip.chip", { type: "button", "aria-label": `Remove ${file.name}`, onclick: remove(file) }, `${shown(file.name)} ×`)));
    this.#keep();
  }

  #onKey(event) {
    if (event.isComposing || event.shiftKey) return;
    const names = [...this.mentions.children];
    const move = (step) => () => this.#highlight((this.#suggested + step + names.length) % names.length);
    const take = () => names[this.#suggested].click();
    const keys = names.length ? { Enter: take, Tab: take, ArrowDown: move(1), ArrowUp: move(-1), Escape: () => fill(this.mentions) } : { Enter: () => this.send.click() };
    if (keys[event.key]) (event.preventDefault(), keys[event.key]());
  }

  #highlight(place) {
    this.#suggested = place;
    [...this.mentions.children].forEach((each, n) => (each.ariaCurrent = n === place ? "true" : null));
  }

  #suggest() {
    const end = this.text.selectionStart;
    const typed = /(?:^|\s)@(\S*)$/.exec(this.text.value.slice(0, end))?.[1];
    const names = new Set([...this.#attached.map(({ name }) => name), ...this.knownFiles]);
    const fitting = typed === undefined ? [] : [...names].filter((name) => name.toLowerCase().includes(typed.toLowerCase()));
    const mention = (name) => () => {
      this.text.setRangeText(`${name} `, end - typed.length - 1, end, "end");
      this.text.focus();
      fill(this.mentions);
      this.#keep();
    };
    fill(this.mentions, fitting.slice(0, 6).map((name) => h("button.small.clip.chip", { type: "button", onclick: mention(name) }, `@${shown(name)}`)));
    this.#highlight(0);
  }
}

/** Reads, writes or (with null) drops a draft. It lasts as long as the browser's tab. */
function stored(name, ...value) {
  try {
    if (!value.length) return JSON.parse(sessionStorage.getItem(name));
    if (value[0] === null) sessionStorage.removeItem(name);
    else sessionStorage.setItem(name, JSON.stringify(value[0]));
  } catch {
    // A frame may be denied storage. The chat then works without drafts.
  }
}
