import { action } from "../actions.js";
import { field, formDialog } from "../dialogs.js";
import { badge, empty, errorLine, facts, fill, h, link, shortId, shown, stat, usd, when, words } from "../dom.js";
import { schemaForm } from "../forms.js";
import { list, setQuery } from "../lists.js";
import { labelOf, plain } from "../problems.js";
import { buttons } from "../rows.js";
import { live } from "../updates.js";

const ENDED = ["completed", "failed", "cancelled"];
const STATES = { queued: "It waits for its turn.", running: "It is running.", waiting: "It waits for a person, or for a halt to be lifted.", cancelled: "It was cancelled." };
const ON_FAILURE = { refund_due: "Refund", credit: "Credit", retry: "Try again" };

const price = (amount) => usd(amount, 6); // What changes hands is not rounded.

export async function show(main, api, query) {
  const services = await api.get("/v1/services");
  const none = empty("No service is hosted here", "A service offers an agent's jobs to other programs. The server's operator adds them.");
  const sections = await Promise.all(services.map((service) => section(api, service, query)));
  fill(main, h("div.sheet.stack", h("h1", "Services"), sections.length ? sections : none));
}

async function section(api, service, query) {
  const [path, head] = [`/v1/services/${service.name}`, h("div.stack")];
  const health = async () => (await api.get("/v1/services")).find(({ name }) => name === service.name).health;
  const cards = new Map(service.jobs.map((job) => [job.name, jobCard(api, service, job, () => calls.refresh())]));
  const open = (call) => (event) => {
    event.preventDefault();
    cards.get(call.job).follow(call.id).then((pane) => pane.scrollIntoView({ block: "nearest" }));
  };
  const place = (call) => (cards.has(call.job) ? { href: link("services", { service: service.name, job: call.job, call: call.id }), onclick: open(call) } : { href: link("runs", { run: call.run }) });
  const [calls, payments] = await Promise.all([
    list({
      read: (params) => api.get(`${path}/calls?${params}`), key: ({ run }) => run, prefix: `${service.name}_calls_`, size: 20, every: 3000,
      filters: [{ name: "q", label: "Search the calls" }], columns: ["Call", "Status", "By", "Trigger", "Queued"], none: ["No calls yet", "Open a job above to call it."],
      row: (call) => [h("a", place(call), call.job, " ", shortId(call.id)), [badge(call.status), call.attempt > 1 && h("span.muted.small", ` attempt ${call.attempt}`)],
        h("span.clip", shown(call.user)), call.trigger, when(call.queued_at)],
    }),
    service.on_failure && document.querySelector("[href='/console/admin']") && paymentList(api, service),
    live(head, health, (found) => heading(service, found), { every: 5000 }),
    query.get("service") === service.name && query.has("call") && cards.get(query.get("job"))?.follow(query.get("call")),
  ]);
  return h("section.stack", { "aria-label": service.name }, h("div.card.stack", head, [...cards.values()]), h("h3", "Calls"), calls, payments && [h("h3", "Payments"), payments]);
}

function heading(service, health) {
  return [
    h("div.row", h("h2", service.name), badge(health.status), h("span.muted", `${service.blueprint} ${service.version}`)),
    health.problems.map((problem) => h("p.error", shown(plain(problem, 503)))),
    h("div.row.stats", stat("Queued", health.queued), stat("Running", health.running), stat("Waiting", health.waiting),
      service.on_failure && stat("If a paid job fails", ON_FAILURE[service.on_failure] ?? words(service.on_failure))),
  ];
}

function jobCard(api, service, job, called) {
  const [form, line, pane] = [schemaForm(job.input, undefined, { label: "Input" }), errorLine(), h("section.result", { "aria-label": `Result of ${job.name}` })];
  const picker = job.files && h("input", { type: "file", multiple: true, required: true });
  const follow = async (call) => {
    const area = h("div.stack", { "aria-live": "polite" });
    setQuery({ service: service.name, job: job.name, call });
    card.open = true;
    fill(pane, area);
    await live(area, () => readCall(api, call), callView, { every: 1000, until: (found) => "output" in found })
      .catch((problem) => fill(area, h("p.error", `The call ${shown(call)} could not be read. ${problem.message}`)));
    return pane;
  };
  const call = action(line, async () => {
    const files = await Promise.all([...(picker ? picker.files : [])].map(async (file) => [file.name, await base64(file)]));
    if (new Map(files).size < files.length) throw new Error("Two of the files have the same name. Rename one.");
    const { id } = await api.post(`/v1/services/${service.name}/jobs/${job.name}`, { input: form.read() ?? {}, files: Object.fromEntries(files) });
    await Promise.all([follow(id), called()]);
  });
  const hasFields = job.input.type !== "object" || Object.keys(job.input.properties ?? {}).length > 0;
  fill(pane, h("div.small", facts([["Gives", outline(job.output)], ["Files", job.artifacts.join(", ") || null], ["Called by", job.triggers.join(", ")]])));
  const card = h("details.job", { open: service.jobs.length === 1 },
    h("summary", h("strong", job.name), job.price_usd && ` · ${price(job.price_usd)} for a buyer`, h("span.muted", ` · ${shown(job.description)}`)),
    h("div.split.even", h("form.stack", { onsubmit: call, "aria-label": job.name }, hasFields && form.node, picker && field("Files", picker), h("div", h("button.primary", "Call")), line), pane));
  return Object.assign(card, { follow });
}

const outline = ({ properties, type }) => (properties ? Object.keys(properties).map(labelOf).join(", ") : { string: "Text", array: "A list", boolean: "Yes or no", integer: "A number", number: "A number" }[type] ?? "Data");

async function readCall(api, id) {
  const path = `/v1/job-calls/${encodeURIComponent(id)}`;
  const call = await api.get(path);
  // A paid call that has failed has no result while it may be tried again.
  return ENDED.includes(call.status) ? api.get(`${path}/result`).catch((problem) => (problem.status === 409 ? call : Promise.reject(problem))) : call;
}

function callView({ id, status, run, queued_at, output, failure, artifacts = [] }) {
  const download = ({ name }) => h("a", { href: `/v1/job-calls/${id}/artifacts/${encodeURIComponent(name)}`, download: name }, shown(name));
  return [
    h("div.row", badge(status), h("span.muted.small.grow", shortId(id), ` · ${when(queued_at)}`), run && h("a.small", { href: link("runs", { run }) }, "Open its run")),
    STATES[status] && h("p.muted", STATES[status]), failure && h("p.error.text", shown(plain(failure.message, 400))),
    status === "completed" && valueOf(output), artifacts.length > 0 && h("div.row", artifacts.map(download)),
    output?.constructor === Object && h("details", h("summary.muted.small", "As JSON"), h("pre", shown(output))),
  ];
}

function valueOf(value, depth = 0) {
  if (depth < 3 && Array.isArray(value)) return value.length ? h("ul", value.map((each) => h("li", valueOf(each, depth + 1)))) : h("span.muted", "none");
  if (depth < 3 && value?.constructor === Object) return facts(Object.entries(value).map(([name, each]) => [shown(labelOf(name)), valueOf(each, depth + 1)]));
  return value === null ? h("span.muted", "none") : h("div.text", shown(value));
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} could not be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}

function paymentList(api, { name }) {
  const path = `/v1/services/${name}/payments`;
  const refund = ({ id, usd: amount, payer }, refresh) => async () => {
    const hash = h("input.mono", { placeholder: "0x…", required: true, autocomplete: "off" });
    const body = [h("p", "Remit sends no money. Send it back yourself first, to:"), h("pre.secret", payer), field("The refund's transaction", hash),
      h("p", "Nothing is then owed on this payment, and any credit on it ends. This cannot be undone.")];
    await formDialog({ title: `Record a refund of ${price(amount)}?`, body, button: "Record the refund", danger: true, submit: () => api.post(`${path}/${id}/refund`, { transaction: hash.value.trim() }) });
    await refresh();
  };
  return list({
    read: (params) => api.get(`${path}?${params}`), prefix: `${name}_payments_`, size: 20, none: ["No payments yet", "A buyer's payment appears here."],
    filters: [{ name: "q", label: "Search the payments" }, { name: "status", label: "Status", options: [["", "Any status"], ["refund_due", "Refund due"], ["credit", "Credit"], ["earned", "Earned"], ["refunded", "Refunded"]] }],
    columns: ["Payer", "Payment", "Job", "Amount", "Paid", "Note"], numbers: [3],
    row: (each, refresh) => [h("span.mono.small.text", each.payer), badge(each.status), each.job, price(each.usd), when(each.claimed_at),
      [each.note && h("div.muted.small.text", shown(each.note)), ["refund_due", "credit"].includes(each.status) && buttons(each.payer, { "Mark refunded": refund(each, refresh) })]],
  });
}
