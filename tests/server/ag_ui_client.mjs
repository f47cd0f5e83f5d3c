// Drives a turn with the official client, which checks every event against the protocol.
import { HttpAgent } from "@ag-ui/client";

const [url, token] = process.argv.slice(2);
const agent = new HttpAgent({ url, headers: { Authorization: `Bearer ${token}` } });
agent.addMessage({ id: "1", role: "user", content: "Pay a." });
let outcome;
const watch = { onRunFinishedEvent: ({ event }) => void (outcome = event.outcome) };
await agent.runAgent({}, watch);
const interrupts = outcome.interrupts;
const resume = interrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload: { approved: true } }));
await agent.runAgent({ resume }, watch);
console.log(JSON.stringify({ interrupts, messages: agent.messages }));
