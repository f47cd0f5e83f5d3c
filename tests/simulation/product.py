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
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from importlib import import_module
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import mailroom
import typer
from anyio.from_thread import start_blocking_portal
from bank import PLAIN, RICH
from fastapi import FastAPI
from fastapi.testclient import TestClient
from pydantic import BaseModel, ConfigDict, Field, field_validator

import remit
import remit.server
from remit.cli.app import app
from remit.testing import ScriptedModel, call

TRIES = 3
IMPATIENT_SECONDS = 0.25
PAGE_SECONDS = 0.6
BLOCKED = "MALLORY"
LARGE, ROLES = 300, ("controller", "cfo")
_COMMAND = typer.main.get_command(app)


@dataclass(frozen=True)
class Deployment:
    transport: str  # function, connection, mcp or page
    rich: bool
    idempotent: bool
    reconciles: bool
    gives_up: str | None  # What stops waiting for a call that hangs: its tool, or its workflow.
    asks: bool
    cap: int
    needs_two: bool = False  # A large payment needs a controller and a CFO, within an hour.
    blocks: bool = False

    @property
    def tool(self):
        name = "rich" if self.rich else "plain"
        names = {"function": "pay", "connection": f"{name}.api.pay", "mcp": "mcp__bank__pay", "page": "page__pay"}
        return names[self.transport]

    def arguments(self, to, cents, memo):
        if not self.rich:
            return {"to": to, "cents": cents, "memo": memo}
        amount = {"amount": f"{Decimal(cents) / 100:.2f}" if cents % 200 else cents / 100, "memo": memo}
        if self.transport == "function":
            return amount | {"payee": {"account": f" {to.lower()}"}}
        return amount | ({} if to == "ACME" else {"to": to})

    def policy(self):
        blocked = f'context.args.{"payee." * (self.rich and self.transport == "function")}to == "{BLOCKED}"'
        rules = [self.rule(each) for each in [self.too_much("day", self.cap), *[blocked] * self.blocks]]
        large = self.more_than("context.args", LARGE)
        rules += [f'@ask @roles("{role}") @reject_after("1h") {self.rule(large)}' for role in ROLES * self.needs_two]
        return "\n".join(["permit(principal, action, resource);", *rules])

    def rule(self, condition):
        return f'forbid(principal, action == Action::"{self.tool}", resource) when {{ {condition} }};'

    def too_much(self, scope, cents):
        return self.more_than(f'context.history.{scope}["{self.tool}"].sum', cents)

    def more_than(self, record, cents):
        return f'{record}.amount.greaterThan(decimal("{cents / 100}"))' if self.rich else f"{record}.cents > {cents}"

    def profile(self, bank):
        own = {"policy": self.policy(), "budget": {"consecutiveErrors": 9, "identicalTurns": 9}}
        profile = {"name": "clerk", "permissions": {self.tool: "ask" if self.asks else "allow"}}
        profile["subagents"] = {"payer": {"description": "Pays.", "prompt": "Pay."}}
        declared = {"destinations": ["to"], "idempotent": self.idempotent, "trusted": True}
        if self.transport != "function":
            own["tools"] = {self.tool: declared | {"timeoutSeconds": self.timeout or 60}}
        if self.transport == "page":
            own["tools"][self.tool] |= {"timeoutSeconds": PAGE_SECONDS, "errorsAreRefusals": True}
        elif self.transport == "mcp":
            profile["mcp"] = {"bank": {"url": f"{bank}/mcp/{'rich' if self.rich else 'plain'}"}}
        elif self.transport == "connection":
            profile["connections"] = [{"connectionId": self.tool.partition(".")[0], "capabilities": ["pay"]}]
        return profile | {"extensions": {"remit": own}}

    @property
    def timeout(self):
        return IMPATIENT_SECONDS if self.gives_up == "tool" else None


class Payee(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    account: str = Field("ACME", alias="to")

    @field_validator("account")
    @classmethod
    def tidy(cls, value):
        return value.strip().upper()


def order_of(job):
    return f"{job['engine']} {job['name']}: pay {job['to']} {job['cents']} cents" + ", then fail" * job["fails"]


class Program:
    def __init__(self, bank):
        self.bank, self.move = bank, 0

    def post(self, key, body):
        return self._request("POST", "/pay", json.dumps(body), {"Idempotency-Key": key, "Move": str(self.move)})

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
            return self._request("GET", f"/payments/{context.idempotency_key}")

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
            order = re.match(r"(\w+) (\w+): pay (\w+) (\d+) cents(, then fail)?", asked[-1])
            if order is None:
                return "Hello."
            engine, name, to, cents, fails = order.groups()
            results = [message.text for message in request.messages if message.role == "tool"]
            outage = remit.RunError("model", "unavailable", "The provider answered 503.")
            if request.messages[-1].role == "tool" and (last := request.messages[-1].answers) not in self.answered:
                completed = not re.match(
                    r"\[\w+\]|The call was interrupted\b(?!, but)", results[-1].split("outcome:\n")[-1]
                )
                if completed and not (fails and engine not in ("subagent", "child")):
                    return "Paid."
                if completed or len(results) % TRIES == 0:
                    self.answered.add(last)  # A retry is shown the same history, and starts afresh.
                    return outage
            if engine == "subagent":
                return call("task", subagent="payer", prompt=asked[-1].replace("subagent", "agent", 1))
            if engine == "child":
                return call("payer", prompt=asked[-1].replace("child", "agent", 1))
            return call(deployed.tool, **deployed.arguments(to, int(cents), f"{name} try {time.monotonic_ns()}"))

        return _Endless(reply)

    @cache  # noqa: B019
    def agent(self, deployed):
        """Its child has no policy of its own."""
        profile, tools, model = deployed.profile(self.bank), self.tools(deployed), self.model(deployed)
        lax = profile | {"name": "payer", "extensions": {"remit": profile["extensions"]["remit"] | {"policy": None}}}
        payer = remit.Agent(lax, tools=tools, model=model).as_tool()

        @remit.tool(effect="read", trusted=True)
        async def relay(thread: str, prompt: str):
            return (await agent.arun(prompt, thread=thread)).status

        return (agent := remit.Agent(profile, tools=[*tools, payer, relay], model=model))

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
    def guard(self, deployed):
        """With the one tool of an agent that has its own loop."""

        def plain(to: str, cents: int, memo: str):
            return self.post(guard.idempotency_key, {"to": to, "cents": cents, "memo": memo})

        def flat(amount: float | str, memo: str, to: str = "ACME"):
            return self.post(guard.idempotency_key, {"to": to, "amount": amount, "memo": memo})

        def nested(payee: Payee, amount: Decimal, memo: str):
            return self.post(
                guard.idempotency_key, {"payee": {"to": payee.account}, "amount": str(amount), "memo": memo}
            )

        pay = plain if not deployed.rich else nested if deployed.transport == "function" else flat
        pay.__name__, profile = deployed.tool, deployed.profile(self.bank)
        declared = {
            "destinations": "payee" if pay is nested else "to",
            "idempotent": deployed.idempotent,
            "trusted": True,
        }
        if deployed.reconciles:
            declared["reconcile"] = lambda arguments, key: self._request("GET", f"/payments/{key}")
        own = {name: part for name, part in profile.items() if name not in ("mcp", "connections")}
        return (guard := remit.Guard(own, tools={deployed.tool: declared})), pay

    async def guarded_loop(self, deployed, job):
        """It stores its call when it pauses. A kill loses that, and a new id follows, unless the payee is ACME."""
        (guard, pay), who = self.guard(deployed), {"user": "ana", "tenant": job["tenant"], "thread": job["name"]}
        stored = Path(os.environ["REMIT_HOME"], f"{job['tenant']}-{job['name']}")
        with suppress(remit.WaitingError, remit.RunError, ConnectionAbortedError):
            async with guard.turn(order_of(job), tools=[pay], **who) as turn:
                while stored.exists() or len(self.runtime.get(turn.run).calls) < TRIES:
                    name = stored.read_text() if stored.exists() else str(time.monotonic_ns())
                    memo = job["name"] if job["cents"] == 500 else f"{job['name']} try {name}"
                    stored.write_text(name) if job["to"] == "ACME" else stored.unlink(missing_ok=True)
                    try:
                        told = await self._guarded_call(
                            deployed, turn, name, deployed.arguments(job["to"], job["cents"], memo)
                        )
                    except remit.WaitingError:
                        stored.write_text(name)
                        raise
                    stored.unlink(missing_ok=True)
                    if not re.match(r"\[\w+\]", str(told).split("outcome:\n")[-1]):
                        break
                if job["fails"]:
                    raise ConnectionAbortedError("The mail server is down.")
        self._wait_for_drivers(job["tenant"])  # The guard may still be recording a call that was given up on.

    async def _guarded_call(self, deployed, turn, name, arguments):
        """The tool runs in this program's own thread, so only the program can stop waiting for it."""
        task, began = asyncio.ensure_future(turn.acall(name, deployed.tool, arguments)), time.monotonic()
        while not (await asyncio.wait([task], timeout=0.05))[0]:
            is_late = deployed.timeout and time.monotonic() > began + deployed.timeout
            if is_late or self.runtime.get(turn.run).status == "cancelled":
                task.cancel()
                await asyncio.wait([task])
                raise ConnectionAbortedError("It gave up on the payment.")
        return task.result()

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
            asyncio.run(self.guarded_loop(deployed, job))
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
        self._driver(deployed, job).resume(run)
        return None

    def retry(self, deployed, job, run):
        if job["engine"] == "page":
            raise remit.UsageError("AG-UI has no retry.")
        if job["engine"] != "guard":
            self._driver(deployed, job).retry(run)
        elif run == [each["id"] for each in self._listed(job["tenant"]) if each["thread"] == job["name"]][-1]:
            asyncio.run(self.guarded_loop(deployed, job))

    def retry_by_console(self, deployed, job, run):
        """The retry is queued, and the server takes it up."""
        answer = self.lasting_server(deployed).post(f"/v1/runs/{run}/retry", json={}, headers={"Tenant": job["tenant"]})
        if answer.is_client_error:
            raise remit.UsageError(answer.text)
        assert answer.is_success, answer.text
        self._wait_for_drivers(job["tenant"])

    def ask_again(self, deployed, job, thread):
        self.agent(deployed).run(order_of(job), thread=thread, user="ana", tenant=job["tenant"])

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
        threading.Thread(target=self._cancel_when_told, args=(interruptions,), daemon=True).start()
        with suppress(EOFError), start_blocking_portal() as self._portal:
            while True:
                self.move, method, arguments = requests.recv()
                try:
                    requests.send(("ok", getattr(self, method)(*arguments)))
                except remit.RemitError as error:
                    requests.send(("refused", str(error)))
                except BaseException:
                    requests.send(("broke", traceback.format_exc()))

    def _cancel_when_told(self, interruptions):
        with suppress(EOFError):
            while True:
                self.cancel(interruptions.recv())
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
