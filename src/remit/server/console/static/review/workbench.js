// One review: its questions, totals and values beside the page that they were read from, and its sign-off.
import { action, confirmed } from "../actions.js";
import { badge, errorLine, fill, h, link, plural, shown } from "../dom.js";
import { setQuery } from "../lists.js";
import { artifactLink } from "../pictures.js";
import { plain } from "../problems.js";
import { keyed, live } from "../updates.js";
import { documentCard } from "./documents.js";
import { dropZone } from "./files.js";
import { Questions, totalTables, totals } from "./questions.js";
import { Viewer } from "./viewer.js";

const STATUSES = { running: ["busy", "working"], waiting: ["warning", "draft"], completed: ["good", "signed off"] };

export const statusOf = ({ status }) => (STATUSES[status] ? h(`span.badge.${STATUSES[status][0]}`, STATUSES[status][1]) : badge(status));

export async function showReview(main, api, query) {
  const desk = new Workbench(api, encodeURIComponent(query.get("run")));
  await desk.load();
  fill(main, desk.node);
  if (query.has("document")) desk.go(query.get("document"), query.get("field"));
}

class Workbench {
  node = h("div.sheet.stack.review");
  #questions = new Questions();
  #queue = Promise.resolve();
  #saving = 0;
  #at = [];
  #review = null;

  constructor(api, run) {
    Object.assign(this, { api, run, viewer: new Viewer(run) });
    addEventListener("keydown", (event) => {
      const step = { j: 1, k: -1 }[event.key];
      if (!step || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea, dialog")) return;
      event.preventDefault();
      this.#step(step);
    });
    addEventListener("beforeunload", (event) => (this.#unconfirmed().length || this.#saving > 1) && event.preventDefault());
  }

  async load() {
    let latest = null;
    const read = async () => {
      const { calls, ...found } = (await this.api.get(`/v1/reviews/${this.run}${latest ? `?seq=${latest.seq}` : ""}`)) ?? latest;
      return (latest = latest?.seq > found.seq ? latest : found);
    };
    this.refresh = await live(this.node, read, (review) => this.#draw(review));
  }

  get canEdit() {
    return document.body.dataset.role !== "member" && ["waiting", "running"].includes(this.#review.status);
  }

  get boxes() {
    return this.#review.boxes;
  }

  has(id, field) {
    return this.#review.packet.documents.some((each) => each.id === id && field in each.fields);
  }

  select(id, field) {
    const found = this.#review.packet?.documents.find((each) => each.id === id);
    if (!found) return;
    this.#at = [id, field];
    setQuery({ document: id, field });
    this.viewer.show(found, field);
  }

  view(id) {
    if (this.#at[0] !== id) this.select(id);
    this.viewer.open();
  }

  /** Without a field, it goes to the document's first open question. */
  go(id, field) {
    field ||= this.#questions.open.find((each) => each.documents.includes(id))?.field;
    const card = [...this.node.querySelectorAll(".document")].find((each) => each.dataset.document === id);
    if (!card) return;
    const row = [...card.querySelectorAll(".value")].find((each) => each.dataset.field === field);
    for (const folded of [card, row?.closest("details")]) if (folded) folded.open = true;
    row ? row.enter() : card.firstChild.focus({ preventScroll: true });
    (row ?? card).scrollIntoView({ block: "center" });
    this.select(id, field);
  }

  /** Each correction writes the packet again, so they go one at a time. The person need not wait for that. */
  correct(file, field, value, row) {
    this.#saving++;
    const done = this.#queue.then(async () => {
      await this.#atRest();
      const left = document.activeElement;
      await this.api.post(`/v1/reviews/${this.run}/corrections`, { file, field, value });
      const wasAsked = this.#questions.open.some((each) => each.documents.includes(file) && each.field === field);
      const hasStayed = this.#at[0] === file && this.#at[1] === field && document.activeElement === left && (row.contains(left) || left === document.body);
      if (wasAsked && hasStayed && !row.unconfirmed()) this.#step(1);
      await this.#atRest();
    }).finally(() => this.#saving--);
    this.#queue = done.catch(() => {});
    return done;
  }

  async #atRest() {
    await this.refresh();
    if (this.#review.status !== "running") return;
    await Array.fromAsync(this.api.events(this.run, this.#review.seq));
    await this.refresh();
  }

  #step(step) {
    const next = this.#questions.beside(this.#at[0], this.#at[1], step);
    if (next) this.go(next.document, next.field);
  }

  #unconfirmed() {
    return [...this.node.querySelectorAll(".value, .entered")].map((row) => row.unconfirmed()).filter(Boolean);
  }

  #draw(review) {
    const { packet } = (this.#review = review);
    const head = [
      h("div.row", h("a", { href: "/console/review" }, "Reviews"), h("span.muted", "/"), h("h1.text", shown(review.name)), statusOf(review), h("span.grow"), this.#links()),
      keyed("actions", [Boolean(packet), this.canEdit, review.replaced_by], () => this.#actions()),
      this.#notices(),
    ];
    if (!packet) return [head, review.status === "running" && h("p.state", { role: "status" }, h("strong", "Reading the documents"), shown(review.step ?? ""))];
    this.#questions.update(packet);
    const open = this.#questions.open;
    const first = open.find((each) => each.document);
    const [id, field] = this.#at.length ? this.#at : [first?.document, first?.field];
    this.viewer.show(packet.documents.find((each) => each.id === id) ?? packet.documents[0], field);
    const card = (each) => keyed(each.id, [each, open.filter(({ documents }) => documents.includes(each.id)), this.canEdit], () => documentCard(each, packet, open, this));
    return [head, h("div.workbench",
      h("div.stack", this.#questions.draw(this, review.status === "completed"), keyed("totals", [packet.totals, packet.questions], () => totals(packet, this)),
        packet.documents.map(card), h("p.muted.small", "This is not tax advice.")),
      keyed("viewer", null, () => this.viewer.node))];
  }

  #links() {
    const { artifacts, status } = this.#review;
    const files = { "packet.html": status === "completed" ? "Signed packet" : "Draft packet", "fields.csv": "Values as CSV" };
    const latest = Object.entries(files).map(([name, text]) => [artifacts.findLast((each) => each.name === name), text]);
    return h("span.row.links.small", latest.map(([found, text]) => found && artifactLink(this.run, found.digest, text)), h("a", { href: link("runs", { run: this.run }) }, "Run"));
  }

  #notices() {
    const { failure, output, packet, replaced_by: newer, adds_to: older, status, approvals } = this.#review;
    const version = (run, text) => h("a", { href: link("review", { run }) }, text);
    return [
      output && h("p.card.notice.good", { role: "status" }, h("strong", `Signed off by ${shown(output.signed_off_by)}.`), " These figures are final."),
      newer ? h("p.card.notice.warning", "Documents were added since. ", version(newer, "Open the newer version"), ".")
        : status === "cancelled" && h("p.card.notice", "This review was cancelled, and nobody has signed it."),
      failure && h("p.card.notice.bad", `The review failed. ${plain(failure.message)} `, older && version(older, "Open the version before")),
      !output && packet?.sent_back?.map((note) => h("p.card.notice.warning.text", shown(note).replace(/^Rejected by/, "Sent back by"))),
      approvals[0]?.approved_by.length > 0 && h("p.card.notice", `${shown(approvals[0].approved_by.join(", "))} signed. It waits for others.`),
    ];
  }

  #actions() {
    if (!this.#review.packet || this.#review.replaced_by) return h("div", { hidden: true });
    const [error, files, note] = [errorLine(), dropZone(this.api), h("input", { required: true, maxlength: 2000 })];
    const panel = (work, button, ...fields) => {
      const line = errorLine();
      const form = h("form.card.stack", { hidden: true, onsubmit: action(line, work) }, fields,
        h("div.row", h("button.primary", button), h("button", { type: "button", onclick: () => (form.hidden = true) }, "Cancel")), line);
      return form;
    };
    const adding = panel(() => this.#add(files), "Add to the review", files.node,
      h("p.muted", "They make a new version of the review, which keeps every correction and needs a sign-off of its own."));
    const returning = panel(async () => {
      await this.#decide(this.#signOff(), { decision: "reject", reason: note.value });
      [note.value, returning.hidden] = ["", true];
    }, "Send it back", h("label", "What needs to change?", note));
    const opens = (form, text) => h("button", { onclick: () => ([adding, returning].forEach((each) => (each.hidden = each !== form)), form.querySelector("input:not([hidden]), button").focus()) }, text);
    return h("div.stack",
      h("div.row", opens(adding, "Add documents"), this.canEdit && [opens(returning, "Send back"), h("button.primary", { onclick: action(error, () => this.#sign()) }, "Sign off")], error),
      adding, returning);
  }

  async #add(files) {
    const uploads = await files.upload();
    await this.#queue;
    location.assign(link("review", { run: (await this.api.post(`/v1/reviews/${this.run}/documents`, { uploads })).id }));
  }

  /** The wait for the packet that is on the screen. */
  #signOff() {
    const wait = this.#review.approvals.find(({ kind }) => kind === "sign_off");
    if (!wait || this.#saving) throw new Error("A correction is still being added up. Look at the new totals, and try again.");
    return wait;
  }

  async #decide(wait, decision) {
    try {
      await this.api.post(`/v1/approvals/${wait.id}`, decision);
    } catch (problem) {
      throw problem.status === 409 ? new Error("The packet has changed since you looked at it. Look at it again.") : problem;
    } finally {
      await this.#atRest();
    }
  }

  async #sign() {
    const [wait, edits, { length: open }, { packet, name }] = [this.#signOff(), this.#unconfirmed(), this.#questions.open, this.#review];
    const warning = (title, lines) => h("div.card.notice.warning", h("strong", title), lines.map((line) => h("p", line)));
    const text = [
      edits.length > 0 && warning(`${plural(edits.length, "unconfirmed edit")} will not be signed`, edits),
      open > 0 && warning(`${plural(open, "question")} still open`, ["Until they are settled, a total may lack a value, or hold a wrong one."]),
      h("div.totals.figures", { tabindex: 0 }, totalTables(packet)),
      h("p", `Your name goes on the packet, with its ${plural(packet.totals.length, "total")}, and it can no longer be corrected.`),
    ];
    const button = edits.length || open ? "Sign off anyway" : "Sign the packet";
    if (await confirmed({ title: `Sign off “${shown(name)}”?`, text, button })) await this.#decide(wait, { decision: "approve" });
  }
}
