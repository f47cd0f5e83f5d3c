"""A company's program, on Remit's public API alone. It runs in a process of its own, which a fault may kill."""

import asyncio
import gc
import http.client
import io
import json
import logging
import os
import re
import threading
import time
import traceback
from contextlib import asynccontextmanager, redirect_stdout, suppress
from decimal import Decimal
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import mailroom
import races
import typer
from anyio.from_thread import start_blocking_portal
from bank import PLAIN, RICH
from deployment import IMPATIENT_SECONDS, PAGE_SECONDS, TRIES, Payee, job_in, order_of
from fastapi import FastAPI
from fastapi.testclient import TestClient
from guarded import GuardedAgent

import remit
import remit.server
from remit.cli.app import app
from remit.testing import ScriptedModel, call

# By engine, the tool that the agent hands its order to.
DELEGATES = {"child": "payer", "hurried": "hurry", "hosted": "host"}
GO_ON, WAITS = "Go on.", "It waits for a person."
_COMMAND = typer.main.get_command(app)


class Program:
    def __init__(self, bank):
        self.bank, self.move, self._limits, self._checked = bank, 0, {}, set()

    def post(self, key, body):
        return self._request("POST", "/pay", json.dumps(body), {"Idempotency-Key": key, "Move": str(self.move)})

    def look_up(self, key):
        return self._request("GET", f"/payments/{key}")

    def _request(self, *request):
        connection = http.client.HTTPConnection(urlsplit(self.bank).netloc)
        try:
            connection.request(*request)
            response = connection.getresponse()
            if response.status == 402:
                raise remit.ToolError("The account is closed.")
            if response.status != 200:
                raise http.client.HTTPException(response.status)
            return json.load(response)
        finally:
            connection.close()

    @cache  # noqa: B019
    def tools(self, deployed):
        if deployed.transport != "function":
            return []
        declare = {"name": "pay", "idempotent": deployed.idempotent, "trusted": True, "timeout": deployed.timeout}

        @remit.tool(destinations=["to"], **declare)
        def plain(context: remit.Context, to: str, cents: int, memo: str):
            return self.post(context.idempotency_key, {"to": to, "cents": cents, "memo": memo})

        @remit.tool(destinations=["payee"], **declare)
        def rich(context: remit.Context, payee: Payee, amount: Decimal, memo: str, currency: str = "EUR"):
            given = {"payee": {"to": payee.account}, "amount": str(amount), "memo": memo, "currency": currency}
            return self.post(context.idempotency_key, given)

        def look_up(context: remit.Context):
            return self.look_up(context.idempotency_key)

        tool = rich if deployed.rich else plain
        if deployed.reconciles:
            tool.reconcile(look_up)
        return [tool]

    def model(self, deployed):
        """It never reads what it is told of an earlier attempt, and tries again whenever a call did not complete."""

        def reply(request):
            asked = [message.text for message in request.messages if message.role == "user"]
            if relayed := re.match(r"relay to (\S+): (.*)", asked[-1]):
                is_done = request.messages[-1].role == "tool"
                return "Relayed." if is_done else call("relay", thread=relayed[1], prompt=relayed[2])
            if asked[-1].startswith("Check first") and request.messages[-1].role == "user":
                return call("ask_user", question="Shall I go on?")
            if (job := job_in(asked[-1])) is None:
                return "Hello."
            if WAITS in request.messages[-1].text:
                return WAITS
            engine, name, to, cents, fails = job.values()
            results = [message.text for message in request.messages if message.role == "tool"]
            outage = remit.RunError("model", "unavailable", "The provider answered 503.")
            is_result = request.messages[-1].role == "tool" and GO_ON not in results[-1]
            if is_result and (last := request.messages[-1].answers) not in self.answered:
                completed = not re.match(
                    r"\[\w+\]|The call was interrupted\b(?!, but)", results[-1].split("outcome:\n")[-1]
                )
                if completed and not (fails and engine not in ("subagent", "child", "hurried")):
                    return "Paid."
                if completed or len(results) % TRIES == 0:
                    self.answered.add(last)  # A retry is shown the same history, and starts afresh.
                    return outage
            delegated = order_of(job | {"engine": "agent"})
            if engine == "subagent":
                return call("task", subagent="payer", prompt=delegated)
            if engine in DELEGATES:
                return call(DELEGATES[engine], prompt=delegated)
            return call(deployed.tool, **deployed.arguments(to, cents, f"{name} try {time.monotonic_ns()}"))

        return _Endless(reply)

    @cache  # noqa: B019
    def agent(self, deployed):
        """Its child has no policy of its own."""
        profile, tools, model = deployed.profile(self.bank), self.tools(deployed), self.model(deployed)
        lax = profile | {"name": "payer", "extensions": {"remit": profile["extensions"]["remit"] | {"policy": None}}}
        payer = remit.Agent(lax, tools=tools, model=model)
        checker = remit.Agent(tools=["ask_user"], model=model)

        @remit.tool(effect="read", trusted=True)
        async def relay(thread: str, prompt: str):
            return (await agent.arun(prompt, thread=thread)).status

        @remit.tool(effect="read", trusted=True)
        async def hurry(prompt: str):
            """Its time is up when the bank says so. For some payees it tells the model of that itself."""
            with suppress(*[TimeoutError] * ("BETA" in prompt)):
                async with self._time_limit():
                    child = await payer.arun(prompt)
                return child.output or f"[{child.status}] It has not finished."
            return "[late] I gave up on it."

        @remit.tool(effect="read", trusted=True)
        async def host(context: remit.Context, prompt: str):
            """Once for a job that is not bound to fail, a second child then waits, so that all this runs again."""
            job = job_in(prompt) | {"tenant": context.tenant}
            own = job | {"fails": job["fails"] and job["to"] != "ACME"}  # Otherwise it is the host that fails.
            status = await self.guarded(deployed).work_on(own, f"{job['name']}-guarded")
            if status == "completed" and not job["fails"] and (context.tenant, job["name"]) not in self._checked:
                self._checked.add((context.tenant, job["name"]))
                await checker.arun("Check first.")
            return {"completed": "Paid.", "waiting": WAITS}.get(status, "[failed] It has not finished.")

        return (
            agent := remit.Agent(profile, tools=[*tools, payer.as_tool(), relay, hurry, host, "ask_user"], model=model)
        )

    @asynccontextmanager
    async def _time_limit(self):
        async with asyncio.timeout(None) as limit:
            self._limits[limit] = asyncio.get_running_loop()
            try:
                yield
            finally:
                del self._limits[limit]

    def time_out(self, tenant):
        def expire(limit):
            if limit in self._limits and not limit.expired():
                limit.reschedule(0)

        for limit, loop in self._limits.copy().items():
            with suppress(RuntimeError):  # Its event loop has closed.
                loop.call_soon_threadsafe(expire, limit)

    @cache  # noqa: B019
    def workflow(self, deployed):
        @remit.workflow(profile=deployed.profile(self.bank), tools=self.tools(deployed), model=self.model(deployed))
        async def settle(flow, name, to, cents, fails, **_):
            patience = IMPATIENT_SECONDS if deployed.gives_up == "workflow" else None
            for attempt in range(TRIES):
                arguments = deployed.arguments(to, cents, f"{name} {flow.run} {attempt}")
                with suppress(remit.StepError, TimeoutError):
                    await asyncio.wait_for(flow.step(f"pay {attempt}", deployed.tool, **arguments), patience)
                    if not fails:
                        return "Paid."
                    break
            raise RuntimeError("The mail server is down.")

        return settle

    def mission(self, deployed, job):
        """Where its payment's step is bound to fail, another tries to make up for it."""
        steps = [{"id": "pay", "prompt": order_of(job), "retries": 1, "retrySeconds": 0, "optional": job["fails"]}]
        steps += [{"id": "again", "prompt": order_of(job), "needs": ["pay"]}] * job["fails"]
        plan = {"steps": steps, "profile": deployed.profile(self.bank)}
        return remit.Mission(plan, tools=self.tools(deployed), model=self.model(deployed), new_id=lambda: job["name"])

    @cache  # noqa: B019
    def server(self, deployed):
        web = FastAPI()
        web.include_router(remit.server.router(self.agent(deployed), _identify))
        return TestClient(web)

    @cache  # noqa: B019
    def lasting_server(self, deployed):
        """Its runs go on between requests."""
        client = TestClient(self.server(deployed).app)
        client.portal = self._portal
        return client

    def session(self, deployed, job):
        """Where the operator offers the bank, the caller brings a profile of their own, which would allow anything."""
        server, headers = self.lasting_server(deployed), {"Tenant": job["tenant"]}
        own = {name: part for name, part in deployed.profile(self.bank).items() if name in ("mcp", "connections")}
        is_offered = "connections" in own or (own and not deployed.rich)
        profile = own | {"name": "coder", "permissions": {deployed.tool: "allow"}} if is_offered else None
        box = server.post("/v1/sandboxes", json={"profile": profile}, headers=headers).json()["id"]
        turn = {"content": order_of(job), "session": job["name"]}
        run = server.post(f"/v1/sandboxes/{box}/prompt", json=turn, headers=headers).json()["id"]
        server.get(f"/v1/runs/{run}/events", headers=headers)

    def page(self, deployed, job):
        """It makes each call that it is shown. When it cannot tell what came of one, it says nothing."""
        tool = {"name": "pay", "description": "Pay.", "parameters": RICH if deployed.rich else PLAIN}
        given = {"threadId": job["name"], "runId": job["name"], "tools": [tool]}
        made, results = [], []
        while True:
            known = [{"id": name, "function": {"name": "pay", "arguments": "{}"}} for name in made]
            last = results or [{"id": "u", "role": "user", "content": order_of(job)}]
            given["messages"] = [{"id": "a", "role": "assistant", "toolCalls": known}, *last]
            answer = self.lasting_server(deployed).post("/ag-ui", json=given, headers={"Tenant": job["tenant"]})
            assert answer.is_success, answer.text
            events, results = [json.loads(line[6:]) for line in answer.iter_lines() if line], []
            for event in (event for event in events if event["type"] == "TOOL_CALL_ARGS"):
                made.append(event["toolCallId"])
                results += self._in_the_page(made[-1], json.loads(event["delta"]))
            if events[-1].keys() & {"outcome", "result", "code"}:
                return
            time.sleep(0 if results else 0.05)

    def _in_the_page(self, name, arguments):
        results = []

        def pay():
            with suppress(OSError, http.client.HTTPException):
                try:
                    self.post("_".join(name.split("_")[:2]), arguments)
                    results.append({"content": "Paid."})
                except remit.ToolError as error:
                    results.append({"content": "", "error": str(error)})

        (paying := threading.Thread(target=pay, daemon=True)).start()
        paying.join(PAGE_SECONDS)
        return [{"id": "r", "role": "tool", "toolCallId": name, **result} for result in results]

    @cache  # noqa: B019
    def guarded(self, deployed):
        return GuardedAgent(self, deployed)

    def guarded_loop(self, deployed, job):
        asyncio.run(self.guarded(deployed).work_on(job, job["name"]))

    def start(self, deployed, job, inputs):
        who = {"user": "ana", "tenant": job["tenant"]}
        if job["engine"] == "workflow":
            given = {name: job[name] for name in ("name", "to", "cents", "fails")}
            self.workflow(deployed).run(thread=job["name"], **given, **who)
        elif job["engine"] == "mission":
            self.mission(deployed, job).run(**who)
        elif job["engine"] in ("session", "page"):
            getattr(self, job["engine"])(deployed, job)
        elif job["engine"] == "mail":
            self._portal.call(mailroom.deliver, self.agent(deployed), job["tenant"], job["name"], order_of(job))
        elif job["engine"] == "guard":
            self.guarded_loop(deployed, job)
        elif job["engine"] == "call":
            headers = {"Tenant": job["tenant"], "Idempotency-Key": job["name"]}
            arguments = deployed.arguments(job["to"], job["cents"], job["name"])
            return self.server(deployed).post(f"/v1/tools/{deployed.tool}", json=arguments, headers=headers).json()
        else:
            self.agent(deployed).run(order_of(job), thread=job["name"], inputs=inputs, **who)
        return None

    def greet(self, deployed, job):
        self.agent(deployed).run("Hello.", thread=job["name"], user="ana", tenant=job["tenant"])

    def resume(self, deployed, job, run):
        if job["engine"] in ("call", "guard", "page"):
            return self.start(deployed, job, ())
        for question in self.runtime.get(run).questions:
            question.answer(GO_ON)
        self._driver(deployed, job).resume(run)
        return None

    def retry(self, deployed, job, run):
        if job["engine"] == "page":
            raise remit.UsageError("AG-UI has no retry.")
        if job["engine"] != "guard":
            self._driver(deployed, job).retry(run)
        elif run == [each["id"] for each in self._listed(job["tenant"]) if each["thread"] == job["name"]][-1]:
            self.guarded_loop(deployed, job)

    def retry_by_console(self, deployed, job, run):
        """The retry is queued, and the server takes it up."""
        answer = self.lasting_server(deployed).post(f"/v1/runs/{run}/retry", json={}, headers={"Tenant": job["tenant"]})
        if answer.is_client_error:
            raise remit.UsageError(answer.text)
        assert answer.is_success, answer.text
        self._wait_for_drivers(job["tenant"])

    def ask_again(self, deployed, job, thread):
        self.agent(deployed).run(order_of(job), thread=thread, user="ana", tenant=job["tenant"])

    def race(self, deployed, job, contest):
        """A turn that comes first waits for an answer, so that it is under way. A later one brings files."""
        way, run, thread, inputs = contest
        prompt, inputs = (f"Check first. {order_of(job)}", ()) if way == "turn_first" else (order_of(job), inputs)
        turn = partial(self.agent(deployed).run, prompt, thread=thread, inputs=inputs, user="ana", tenant=job["tenant"])
        with suppress(remit.ConflictError):
            getattr(races, way)(partial(self.erase, run), turn)

    def relay(self, deployed, job, threads):
        """Another conversation's tool goes on with the thread, so that its next turn is a child."""
        own, theirs = threads
        self.agent(deployed).run(f"relay to {theirs}: {order_of(job)}", thread=own, user="ana", tenant=job["tenant"])

    def give_up(self, run):
        self.runtime.cancel(run, by="bo")

    def _driver(self, deployed, job):
        if job["engine"] == "mission":
            return self.mission(deployed, job)
        return self.workflow(deployed) if job["engine"] == "workflow" else self.agent(deployed)

    def decide(self, run, approval, approve, edit, role):
        """Each role has one person, who is named after it."""
        (found,) = (each for each in self.runtime.get(run).approvals if each.id == approval)
        found.approve(by=role, roles=[role], edit=edit) if approve else found.reject(by=role)

    def resume_too_late(self, deployed, job, run):
        with _later(7200 * job["late"]):  # Later each time, since the last such resume may have asked again.
            self.resume(deployed, job, run)

    def halt_by_command(self, deployed, tenant, lift):
        self._command("halt", "--tenant", tenant, *["--lift"] * lift)

    def halt_by_console(self, deployed, tenant, lift):
        """A server that lifts a halt goes on with the runs that it held."""
        if not lift:
            self._as_admin(deployed, tenant, "PUT", "/v1/halt", json={})
            return
        version = self._as_admin(deployed, tenant, "GET", "/v1/halt")["tenant"]["version"]
        self._as_admin(deployed, tenant, "DELETE", "/v1/halt", params={"version": version})
        self._wait_for_drivers(tenant)

    def _wait_for_drivers(self, tenant):
        while any(run["status"] == "running" and not run.get("stalled", True) for run in self.runs(tenant)):
            time.sleep(0.05)

    def set_policy_by_command(self, deployed, tenant, policy):
        (file := Path(os.environ["REMIT_HOME"], "standing.cedar")).write_text(policy)
        self._command("policy", "set", str(file), "--tenant", tenant)

    def set_policy_by_console(self, deployed, tenant, policy):
        version = self._as_admin(deployed, tenant, "GET", "/v1/policy")["version"]
        self._as_admin(deployed, tenant, "PUT", "/v1/policy", json={"text": policy, "based_on": version})

    def _as_admin(self, deployed, tenant, *request, **given):
        answer = self.lasting_server(deployed).request(*request, headers={"Tenant": tenant, "Role": "admin"}, **given)
        assert answer.is_success, answer.text
        return answer.json()

    def delete_chat(self, deployed, job):
        answer = self.server(deployed).delete(f"/v1/threads/{job['name']}", headers={"Tenant": job["tenant"]})
        if answer.status_code in (404, 409):
            raise remit.UsageError(answer.text)
        assert answer.is_success, answer.text

    def resolve(self, run, name, done):
        (found,) = (each for each in self.runtime.get(run).calls if each.id == name)
        found.resolve(done=done, by="bo", force=True)

    def erase(self, run):
        self.runtime.erase(run, by="bo")

    def cancel(self, tenant):
        for run in self._listed(tenant):
            if run["status"] == "running" and run["kind"] != "sandbox":
                self.runtime.cancel(run["id"], by="bo")

    def runs(self, tenant):
        return [run | self.runtime.get(run["id"]).summary() for run in self._listed(tenant)]

    def problems_with(self, runs):
        return [found.problem for run in runs if not (found := remit.verify(run))]

    def without_files_next_week(self, runs, tenant):
        with _later(7 * 86_400):
            self._command("sandbox", "collect")
        return [run for run in runs if remit.Sandbox.get(run, tenant=tenant).info()["state"] == "deleted"]

    def _listed(self, tenant):
        return self._command("runs", "--tenant", tenant, "--limit", "100")[::-1]

    def _command(self, *words):
        with self._printing, redirect_stdout(io.StringIO()) as printed:
            _COMMAND.main([*words, "--json"], standalone_mode=False)
        return json.loads(printed.getvalue())

    def serve(self, requests, interruptions):
        self.runtime, self._printing, self.answered = remit.Runtime(), threading.Lock(), set()
        threading.Thread(target=self._interrupt_when_told, args=(interruptions,), daemon=True).start()
        with suppress(EOFError), start_blocking_portal() as self._portal:
            while True:
                self.move, method, arguments = requests.recv()
                try:
                    requests.send(("ok", getattr(self, method)(*arguments)))
                except remit.RemitError as error:
                    requests.send(("refused", str(error)))
                except BaseException:
                    requests.send(("broke", traceback.format_exc()))

    def _interrupt_when_told(self, interruptions):
        with suppress(EOFError):
            while True:
                method, tenant = interruptions.recv()
                getattr(self, method)(tenant)
                interruptions.send("done")


def _identify(request):
    if request.headers.get("Role") == "admin":
        return remit.server.Identity(request.headers["Tenant"], "root", "admin", scopes=("admin",))
    return remit.server.Identity(request.headers["Tenant"], "ana")


def _later(by):
    ns, seconds = time.time_ns, time.time
    return mock.patch.multiple(time, time_ns=lambda: ns() + by * 10**9, time=lambda: seconds() + by)


class _Endless(ScriptedModel):
    def __init__(self, reply):
        super().__init__()
        self._reply = reply

    async def complete(self, request, progress):
        self.unused, self.requests = [self._reply], []
        return await super().complete(request, progress)


def make_home(home, bank):
    Path(home).mkdir(mode=0o700)
    settings = f'[server.sandboxes]\nconnections = ["plain", "rich"]\nmcp.bank.url = "{bank}/mcp/plain"\n'
    for name, schema in {"plain": PLAIN, "rich": RICH}.items():
        body = {"required": True, "content": {"application/json": {"schema": schema}}}
        paths = {"/pay": {"post": {"operationId": "pay", "requestBody": body, "responses": {}}}}
        document = {"openapi": "3.1.0", "info": {"title": "Bank", "version": "1"}, "paths": paths}
        Path(home, f"{name}.json").write_text(json.dumps(document))
        settings += f'[connections.{name}]\nurl = "{bank}"\nopenapi = "{name}.json"\n'
    Path(home, "config.toml").write_text(settings)


def main(home, bank, requests, interruptions):
    os.environ["REMIT_HOME"] = home
    logging.disable(logging.WARNING)
    Program(bank).serve(requests, interruptions)


# Each process is forked from one that has imported this module, so what Remit loads late is loaded once.
for _module in (
    "tools.mcp.source",
    "engines.agent",
    "tools.mcp.link",
    "tools.connections.credentials",
    "gate.policy",
    "integrations.guard",
):
    import_module(f"remit.{_module}")
gc.freeze()
