// The HTTP API. With no token, the console's session cookie is used.
import { parsed } from "./dom.js";
import { plain } from "./problems.js";

const UNREACHABLE = "The server cannot be reached. Check the connection, and try again.";

export class Api {
  /** The console sets this, to lead to its sign-in page. */
  static onSignedOut = null;
  static #session = new AbortController();
  #unanswered = new Map(); // A request → its Idempotency-Key.

  constructor(base = "", token = async () => null) {
    this.base = base.replace(/\/$/, "");
    this.token = token;
  }

  /** Whether links to the console's pages lead anywhere. */
  get inConsole() {
    return Api.onSignedOut !== null;
  }

  /** The response, or an Error with a `message` for people, and the server's own `status`, `code` and `detail`. */
  async send(method, path, body, { headers = {}, signal } = {}) {
    const token = await this.token();
    const json = body !== undefined && !(body instanceof Blob);
    headers = { "X-Remit-Console": "1", ...headers };
    if (token) headers.Authorization = `Bearer ${token}`;
    if (json) headers["Content-Type"] = "application/json";
    let response;
    try {
      response = await fetch(this.base + path, { method, headers, signal: AbortSignal.any([Api.#session.signal, signal].filter(Boolean)), body: json ? JSON.stringify(body) : body });
    } catch (cause) {
      throw new Error(UNREACHABLE, { cause });
    }
    if (response.ok) return response;
    const { status } = response;
    const { detail, code } = await response.json().catch(() => ({}));
    if (status === 401) Api.onSignedOut?.();
    throw Object.assign(new Error(plain(status === 401 ? "" : detail, status)), { status, code, detail });
  }

  /** The page's other requests stop first, or one would be refused and lead to a sign-in of its own. */
  async signOut() {
    Api.#session.abort();
    const response = await fetch("/console/session", { method: "DELETE", headers: { "X-Remit-Console": "1" } }).catch(() => null);
    if (response?.ok) return;
    Api.#session = new AbortController();
    throw new Error(UNREACHABLE);
  }

  async #json(...request) {
    const response = await this.send(...request);
    const text = await response.text().catch((cause) => Promise.reject(new Error(UNREACHABLE, { cause })));
    return text ? parsed(text) : null;
  }

  get(path) {
    return this.#json("GET", path);
  }

  /** The same request keeps its Idempotency-Key until it is answered, so pressing again after a lost answer acts once. */
  async post(path, body = {}) {
    const request = JSON.stringify([path, body]);
    if (!this.#unanswered.has(request)) this.#unanswered.set(request, crypto.getRandomValues(new Uint32Array(4)).join("-"));
    const headers = { "Idempotency-Key": this.#unanswered.get(request) };
    try {
      const answer = await this.#json("POST", path, body, { headers });
      this.#unanswered.delete(request);
      return answer;
    } catch (problem) {
      // Only a refusal of the request itself says that no earlier try went through.
      if ([400, 404, 409, 422].includes(problem.status)) this.#unanswered.delete(request);
      throw problem;
    }
  }

  /** What is gone already counts as deleted. */
  async delete(path) {
    await this.send("DELETE", path).catch((problem) => problem.status === 404 || Promise.reject(problem));
  }

  upload(file) {
    return this.#json("POST", `/v1/uploads?name=${encodeURIComponent(file.name)}`, file);
  }

  async artifact(run, digest) {
    return (await this.send("GET", `/v1/runs/${run}/artifacts/${encodeURIComponent(digest)}`)).blob();
  }

  /** A run's events until it ends or waits. After a broken connection it yields `reconnecting`, and goes on. */
  async *events(run, after, signal) {
    while (!signal?.aborted) {
      try {
        const response = await this.send("GET", `/v1/runs/${run}/events`, undefined, { headers: { "Last-Event-ID": after }, signal });
        const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
        for (let rest = "", piece; !(piece = await reader.read()).done; ) {
          const lines = (rest + piece.value).split("\n");
          rest = lines.pop();
          for (const line of lines.filter((each) => each.startsWith("data: "))) {
            const event = JSON.parse(line.slice(6));
            after = event.seq ?? after;
            yield event;
          }
        }
        return;
      } catch (problem) {
        if (problem.status < 429) throw problem;
        if (signal?.aborted) return;
        yield { type: "reconnecting" };
        await new Promise((resume) => setTimeout(resume, 1000));
      }
    }
  }
}
