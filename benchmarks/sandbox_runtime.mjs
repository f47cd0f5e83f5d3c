// Runs `true` under Anthropic's sandbox-runtime, kept warm, for each line of input, and prints the seconds taken.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

const { SandboxManager } = await import(process.argv[2]);
await SandboxManager.initialize({
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
});
for await (const _ of createInterface({ input: process.stdin })) {
  const began = performance.now();
  const command = await SandboxManager.wrapWithSandbox("/bin/true");
  const [status] = await once(spawn(command, { shell: true, stdio: ["ignore", "ignore", "inherit"] }), "exit");
  console.log(status === 0 ? (performance.now() - began) / 1000 : "failed");
}
await SandboxManager.reset();
process.exit(0);
