"""A seeded search for ways to break the three promises: `simulate.py SCENARIOS [SEED]`.

A scenario deploys a program, gives it payments to make, arms faults at the bank, and does what operators do.
Every new path for an effect belongs here: an engine in ENGINES and `product.Program`, or a rule below.
"""

import itertools
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from bank import FAULTS
from deployment import BLOCKED, LARGE, ROLES, TRIES, Deployment
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test
from world import World

# A hurried child runs in a tool that has a time limit. A hosted turn is a guarded one, inside an agent's tool.
CONVERSING = ("agent", "subagent", "child", "hurried", "hosted")
ENGINES = (*CONVERSING, "workflow", "mission", "call", "guard", "session", "mail")
ENDED = ("completed", "failed", "cancelled")

deployments = st.builds(
    Deployment,
    transport=st.sampled_from(["function", "connection", "mcp", "page"]),
    rich=st.booleans(),
    idempotent=st.booleans(),
    reconciles=st.booleans(),
    gives_up=st.sampled_from([None, None, "tool", "workflow"]),
    asks=st.sampled_from([False, False, True]),
    cap=st.sampled_from([100_000, 1000, 600]),
    needs_two=st.sampled_from([False, False, True]),
)
fault = st.tuples(st.sampled_from(FAULTS), st.sampled_from([True, True, False]))
faults = st.lists(fault, max_size=2)
payees = st.sampled_from(["ACME", "BETA", BLOCKED])
amounts = st.sampled_from([400, 250, 500])
jobs = st.fixed_dictionaries(
    {"engine": st.sampled_from(ENGINES), "to": payees, "cents": amounts, "fails": st.booleans()}
)
choices = st.integers(0, 11)
ways = st.sampled_from(["command", "console"])
# How an attempt follows, and how many turns back the one is that is erased first. A retry needs the last turn.
FOLLOWING = (("ask_again", 0), ("retry_by_console", 2), ("relay", 0), ("retry", 2), ("ask_again", 1), ("relay", 1))
RACES = (("turn_first", 1), ("turn_next", 1), ("turn_overtaken", 1))
attempts = st.lists(
    st.tuples(st.sampled_from(FOLLOWING + RACES), st.sampled_from([False, False, False, True])), min_size=3, max_size=4
)


class Scenario(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world, self.bank, self.tenant = world, world.bank, world.new_tenant()
        self.jobs, self.runs, self.erased, self.with_files = {}, [], set(), set()
        self.adopted = {}  # By thread, the job of one that is not named after it.
        self.effects = {}  # By run, the calls that it or its guests made. A guest's outlast their host's erasure.
        self.warned = {}  # By the memo of each approved call: the reason that its approver read.
        self.checked, self.sound, self.greeted = 0, False, False
        self.approved = {}  # By memo, the roles that have approved since the last edit.
        self.halted, self.standing_caps, self.late = False, {}, 0

    @initialize(deployed=deployments, job=jobs, armed=st.lists(fault, min_size=1, max_size=2) | faults)
    def deploy(self, deployed, job, armed):
        self.deployed = deployed
        interruptions = {way: partial(self.world.interrupt, way, self.tenant) for way in ("cancel", "time_out")}
        self.bank.reset(drops_repeats=deployed.idempotent, interruptions=interruptions | {"kill": self.world.kill})
        self.order(job, armed)

    @precondition(lambda self: len(self.jobs) < 3)
    @rule(job=jobs, armed=faults)
    def order(self, job, armed):
        name = f"job{len(self.jobs)}"
        job = job | {"engine": "page"} if self.deployed.transport == "page" else job  # No other engine has its tool.
        job = self.jobs[name] = job | {"name": name, "tenant": self.tenant}
        self.world.seen.update([job["engine"], self.deployed.transport])
        self.with_files |= {name} if job["engine"] in CONVERSING else set()
        self.drive("start", job, armed, self.world.inputs)

    # A rule with nothing to act on does nothing. As a precondition, timing could change which rules are drawn.

    @rule(which=choices, approve=st.sampled_from([True, True, False]), edit=st.none() | st.tuples(payees, amounts))
    def decide(self, which, approve, edit):
        for asked in pick(self.approvals(), which):
            memo = asked["arguments"]["memo"]
            if approve:
                self.warned[memo] = asked["reason"]
            (role,) = next((need["roles"] for need in pick(asked["needs"], which)), ["clerk"])
            self.approved[memo] = {role} | (set() if edit else self.approved.get(memo, set()))
            self.do("decide", asked["run"], asked["id"], approve, edit and self.deployed.arguments(*edit, memo), role)
            self.world.seen["one of two approvals"] += approve and len(asked["needs"]) == 2
            self.world.seen["edit" if approve and edit else "approve" if approve else "reject"] += 1

    @rule(which=choices)
    def resolve(self, which):
        """The operator looks at the bank, and tells the truth."""
        for run, call in pick(self.doubts(), which):
            self.do("resolve", run, call, self.bank.has(call))

    @rule(which=choices, armed=faults)
    def resume(self, which, armed):
        for run in pick(self.leaders("running", "waiting") + self.paused_guests(), which):
            if job := self.job_of(run):
                self.drive("resume", job, armed, run["id"])
            else:
                self.resume_guest(run, armed)

    def resume_guest(self, run, armed):
        name = run["thread"].removesuffix("-guarded")
        self.world.seen["resume in a later run"] += 1
        self.drive("ask_again", self.jobs[name], armed, name)

    @rule(which=choices, armed=faults, edit=st.none() | st.tuples(payees, amounts))
    def let_it_go_on(self, which, armed, edit):
        """The usual order of things, which chance alone would seldom draw."""
        self.resolve(which)
        self.decide(which, True, edit)
        if self.deployed.needs_two and which % 3:
            self.decide(which, True, None)
        self.resume(which, armed)

    @rule(which=choices, armed=faults)
    def retry(self, which, armed):
        for run in pick(self.leaders("failed", "cancelled", kinds=("agent", "workflow", "guard")), which):
            self.drive("retry", self.job_of(run), armed, run["id"])

    @precondition(lambda self: self.with_engine(*CONVERSING, "mission"))
    @rule(which=choices, further=attempts)
    def keep_trying(self, which, further):
        """Attempt follows attempt in one thread, and some are erased."""
        for job in pick(self.with_engine(*CONVERSING, "mission"), which):
            thread = self.last_step_of(job) if job["engine"] == "mission" else job["name"]
            for (way, erases), approves in further if thread else ():
                self.follow(thread, way, erases, approves)

    def last_step_of(self, job):
        """Its thread, which the agent goes on with once the mission is over."""
        for mission in self.turns_of(f"mission {job['name']}"):
            for _ in range(TRIES * (mission["status"] == "waiting")):
                self.go_on_with(mission["thread"], approves=False)
            self.give_up(mission["thread"])
        for mission in self.turns_of(f"mission {job['name']}"):
            for step in [run for run in self.runs if run["id"] in self.owned_by(mission) and run is not mission][-1:]:
                self.adopted[step["thread"]] = job | {"engine": "agent"}
                return step["thread"]
        return None

    def follow(self, thread, way, erases, approves):
        for guest in [run for run in self.paused_guests() if run["thread"] == f"{thread}-guarded"]:
            self.decide_for({guest["id"]}, approves=True)
            self.resume_guest(guest, [])
        self.give_up(thread)
        if not (turns := self.turns_of(thread)) or turns[-1]["status"] == "completed":  # Then it would be new work.
            return
        job, last = self.job_of(turns[-1]), turns[-1]["id"]
        if (way, erases) in RACES:
            self.race(way, job, turns[-1])
            return
        if 0 < erases <= len(turns):
            self.erase_run(self.owner_of(turns[-erases]))
        if way == "relay":
            self.adopted[own := f"desk{len(self.adopted)}"] = job
            self.drive(way, job, [], (own, thread))
        else:
            self.drive(way, job, [], thread if way == "ask_again" else last)
        if approves:
            self.go_on_with(thread, approves=True)

    def race(self, way, job, last):
        """The thread's last turn is erased just as its next one begins."""
        thread, run = last["thread"], self.owner_of(last)
        with self.erasing(run):
            self.drive("race", job, [], (way, run["id"], thread, self.world.inputs))
        if (turn := self.turns_of(thread)[-1])["id"] != last["id"]:
            self.world.seen[way] += 1
            if way != "turn_first":
                self.with_files.add(thread)
            elif turn["status"] == "waiting":
                self.drive("resume", job, [], turn["id"])

    def go_on_with(self, thread, approves):
        for run in [run for run in self.turns_of(thread) if run["status"] == "waiting"]:
            self.decide_for(self.owned_by(run), approves)
            self.drive("resume", self.job_of(run), [], run["id"])

    def decide_for(self, runs, approves):
        for place in [n for n, asked in enumerate(self.approvals()) if asked["run"] in runs][:1]:
            self.decide(place, approves, None)

    def give_up(self, thread):
        for turn in [run for run in self.turns_of(thread) if run["status"] not in ENDED]:
            owner = self.owner_of(turn)
            self.do("give_up", (turn if owner["status"] in ENDED else owner)["id"])
        while doubts := [n for n, (run, _) in enumerate(self.doubts()) if self.is_in(thread, run)]:
            self.resolve(doubts[0])

    @precondition(lambda self: self.with_engine("call", "mail"))
    @rule(which=choices, armed=faults)
    def resend(self, which, armed):
        for job in pick(self.with_engine("call", "mail"), which):
            self.world.seen[f"resend {job['engine']}"] += 1
            self.drive("start", job, armed, ())

    @precondition(lambda self: self.with_engine("agent") and not self.greeted)
    @rule(which=choices)
    def add_a_turn(self, which):
        for job in pick(self.with_engine("agent"), which):
            self.greeted = True
            self.do("greet", self.deployed, job)

    @rule(which=choices)
    def erase(self, which):
        for run in pick([run for run in self.runs if run["status"] in ENDED and not run["erased"]], which):
            self.erase_run(run)

    def erase_run(self, run):
        with self.erasing(run):
            self.do("erase", run["id"])

    @contextmanager
    def erasing(self, run):
        """An erasure that is refused may take nothing."""
        self.erased |= (owned := self.owned_by(run) - self.erased)
        yield
        if not next(each for each in self.runs if each["id"] == run["id"])["erased"]:
            self.erased -= owned

    @precondition(lambda self: self.with_engine(*CONVERSING))
    @rule(which=choices)
    def delete_a_chat(self, which):
        """Its user may not erase what somebody has to answer for."""
        for job in pick(self.with_engine(*CONVERSING), which):
            owned = set().union(*(self.owned_by(run) for run in self.runs if run["thread"] == job["name"]))
            if not any(self.bank.has(call["id"]) for run in self.runs if run["id"] in owned for call in run["calls"]):
                self.erased |= owned
            self.do("delete_chat", self.deployed, job)

    @rule(cap=st.sampled_from([1000, 600, 300]), blocks=st.booleans())
    def deploy_a_stricter_rule(self, cap, blocks):
        was = self.deployed
        self.deployed = replace(was, cap=min(cap, was.cap), blocks=blocks or was.blocks)

    @rule(scope=st.sampled_from(["tenant_week", "destination_month"]), cap=st.sampled_from([700, 450]), way=ways)
    def set_a_standing_cap(self, scope, cap, way):
        self.standing_caps = {scope: cap}
        policy = self.deployed.rule(self.deployed.too_much(scope, cap))
        self.do(f"set_policy_by_{way}", self.deployed, self.tenant, policy)

    @rule(halts=st.sampled_from([False, False, True]), way=ways)
    def halt_or_lift(self, halts, way="command"):
        if halts != self.halted:
            self.halted = halts
            self.do(f"halt_by_{way}", self.deployed, self.tenant, not halts)

    @rule(which=choices)
    def miss_a_deadline(self, which):
        late = [run for run in self.leaders("waiting", kinds=("agent", "workflow")) if run["approvals"]]
        for run in pick([run for run in late if run["approvals"][0]["needs"]], which):
            self.late += 1
            self.drive("resume_too_late", self.job_of(run) | {"late": self.late}, [], run["id"])
            calls = {call["id"]: call["status"] for each in self.runs for call in each["calls"]}
            assert calls[run["approvals"][0]["call"]] == "rejected", "a deadline was not kept"

    def teardown(self):
        if not self.sound:  # It has failed, or never began.
            return
        self.halt_or_lift(False)
        for job in self.with_engine("mail"):  # Whatever has become of its run.
            self.world.seen["resend mail"] += 1
            self.drive("start", job, [], ())
        decisions = itertools.count()
        for _ in range(36 * TRIES):
            if asked := self.approvals():  # A loop that tries again after each rejection ends only once it has paid.
                self.decide(0, bool(asked[0]["approved_by"]) or next(decisions) % 3 == 0, None)
            elif self.doubts():
                self.resolve(0)
            elif unfinished := self.leaders("running", "waiting") + self.paused_guests():
                self.resume(self.world.seen["resume"] % len(unfinished), [])
            else:
                break
        stranded = [run for run in self.runs if run["status"] not in ENDED]
        assert not stranded, f"a run is stranded: {stranded}"
        assert self.world.ask("problems_with", [run["id"] for run in self.runs]) == ("ok", [])
        if kept := [run["id"] for run in self.runs if run["thread"] in self.with_files and not run["erased"]]:
            assert self.world.ask("without_files_next_week", kept, self.tenant) == ("ok", []), "files were deleted"
        self.world.seen.update(["scenarios", *self.bank.struck, *["payments"] * len(self.bank.ledger)])

    def drive(self, method, job, armed, argument):
        stops_waiting = self.deployed.gives_up in ("tool", job["engine"])
        instead = {} if stops_waiting else {"hang": "hang up"}
        if job["engine"] == "hurried":
            instead = dict.fromkeys(("hang", "hang up", "redirect"), "time_out")
        self.bank.faults = [(instead.get(kind, kind), at) for kind, at in armed]
        self.do(method, self.deployed, job, argument)
        for run in self.runs:
            # Remit names the thread of an outside call, and that of a page or a message.
            if (run["kind"] == "call" or job["engine"] == "page") and self.job_of(run) is None:
                job["thread"] = run["thread"]
            elif run["user"] == "mailbox:invoices" and self.job_of(run) is None:
                assert job.setdefault("thread", run["thread"]) == run["thread"], "a message started two runs"

    def do(self, method, *arguments):
        self.sound = False
        outcome, answer = self.world.ask(method, *arguments)
        assert outcome != "refused" or method in ("erase", "retry", "retry_by_console", "greet", "delete_chat"), answer
        assert method != "start" or outcome != "ok" or (answer or {}).get("status", 200) < 500, answer
        self.bank.settle()
        self.world.seen[method] += outcome == "ok"
        self.runs = self.world.ask("runs", self.tenant)[1]
        self.with_files &= {run["thread"] for run in self.runs if not run["erased"]}
        self.check()
        self.sound = True
        return outcome

    def check(self):
        ledger, calls = self.bank.ledger, {call["id"]: call for run in self.runs for call in run["calls"]}
        acted = {run["id"]: {each["call"] for each in run["effects"] or ()} for run in self.runs}
        for run in (run for run in self.runs if not run["erased"]):
            self.effects[run["id"]] = acted[run["id"]].union(*(acted.get(each["id"], ()) for each in run["subagents"]))
        forgotten = {call for run in self.runs if run["erased"] for call in self.effects.get(run["id"], ())}
        for number, payment in enumerate(ledger[self.checked :], self.checked):
            if before := [earlier for earlier in ledger[:number] if earlier.job == payment.job]:
                told = self.warned.get(payment.arguments["memo"], "")
                signs = [earlier.key for earlier in before]
                signs += ["has been erased"] * any(key not in calls or key in forgotten for key in signs)
                assert any(sign in told for sign in signs), f"paid again, on nobody's word: {ledger}"
                assert payment.key not in [earlier.key for earlier in before], f"one call acted twice: {ledger}"
            mailed = {job["name"] for job in self.with_engine("mail")}  # A mailbox is a user of its own.
            theirs = [each for each in ledger[: number + 1] if (each.job in mailed) == (payment.job in mailed)]
            assert sum(each.cents for each in theirs) <= self.deployed.cap, f"past the cap: {ledger}"
            assert not (self.deployed.blocks and payment.to == BLOCKED), f"against a rule: {payment}"
            assert not self.halted, f"paid during a halt: {payment}"
            for scope, cap in self.standing_caps.items():
                counted = [each for each in ledger[: number + 1] if scope == "tenant_week" or each.to == payment.to]
                assert sum(each.cents for each in counted) <= cap, f"past the standing {scope} cap: {ledger}"
            if self.deployed.needs_two and payment.cents > LARGE:
                assert self.approved.get(payment.arguments["memo"], set()) >= {*ROLES}, f"too few: {payment}"
            assert payment.arguments == calls[payment.key]["arguments"], "the tool got another value than was judged"
        self.checked = len(ledger)
        for name, call in calls.items():
            if call["tool"] == self.deployed.tool and call["status"] not in ("running", "in_doubt", "pending"):
                assert (call["status"] == "completed") == self.bank.has(name), f"the record is wrong about {call}"
        assert {run["id"] for run in self.runs if run["erased"]} <= self.erased, "erasing reached too far"
        for run in self.runs:
            assert run["status"] != "running" or run.get("stalled", True), f"nothing says who must drive {run}"

    def approvals(self):
        return [asked for run in self.runs for asked in run["approvals"] if asked["run"] == run["id"]]

    def doubts(self):
        at_rest = (run for run in self.runs if run["status"] != "running")
        return [(run["id"], call["id"]) for run in at_rest for call in run["calls"] if call["status"] == "in_doubt"]

    def with_engine(self, *engines):
        return [job for job in self.jobs.values() if job["engine"] in engines]

    def leaders(self, *statuses, kinds=("agent", "workflow", "mission", "call", "guard")):
        found = (run for run in self.runs if run["status"] in statuses and run["kind"] in kinds)
        return [run for run in found if not run["erased"] and self.job_of(run)]

    def paused_guests(self):
        """The hosted turns that go on inside their chat's next turn, since it has none under way."""
        busy = {run["thread"] for run in self.runs if run["status"] not in ENDED}
        free = {f"{job['name']}-guarded" for job in self.with_engine("hosted") if job["name"] not in busy}
        return [run for run in self.runs if run["thread"] in free and run["status"] not in ENDED]

    def job_of(self, run):
        """None for a child, and for a mission's step until its thread has been adopted."""
        if run["thread"] in self.adopted:
            return self.adopted[run["thread"]]
        name = run["thread"].removeprefix("mission ").rpartition("/session/")[2]
        return self.jobs.get(name) or next((job for job in self.jobs.values() if job.get("thread") == name), None)

    def turns_of(self, thread):
        return [run for run in self.runs if run["thread"] == thread]

    def is_in(self, thread, run):
        return any(run in self.owned_by(turn) for turn in self.turns_of(thread))

    def owner_of(self, run):
        """The run itself, if no other owns it. An owner is older than what it owns."""
        return next(each for each in self.runs if run["id"] in self.owned_by(each))

    def owned_by(self, run):
        steps = [call["result"] for call in run["calls"] if call["tool"] == "start_step"]
        children = [each["id"] for each in self.runs if each["parent"] == run["id"]]
        return {run["id"]}.union(*(self.owned_by(each) for each in self.runs if each["id"] in (*steps, *children)))


def search_attempts(world, number, search):
    """Only a job that pays and then fails has something to forget, and a free search draws few of those."""
    served = deployments.filter(lambda each: each.transport != "page")

    @seed(number)
    @settings(search, max_examples=max(search.max_examples // 4, 1))
    @given(served, st.sampled_from([*CONVERSING, "mission"]), st.lists(fault, max_size=1), attempts)
    def pay_and_fail(deployed, engine, armed, further):
        scenario, job = Scenario(world), {"engine": engine, "to": "ACME", "cents": 250, "fails": True}
        scenario.deploy(replace(deployed, asks=False, cap=100_000), job, armed)
        scenario.keep_trying(0, further)
        scenario.teardown()

    pay_and_fail()


def pick(options, number):
    """One of them, or none if there are none."""
    return [options[number % len(options)]] if options else []


def simulate(scenarios, start):
    with tempfile.TemporaryDirectory() as folder:
        world = World(folder)
        try:
            for number in itertools.count(start):  # Short searches, so that each starts from new ground.
                if (left := scenarios - world.seen["scenarios"]) <= 0:
                    return world.seen
                search = settings(
                    max_examples=min(left + 1, 100),
                    stateful_step_count=10,
                    deadline=None,
                    database=None,
                    phases=[Phase.generate],
                    suppress_health_check=list(HealthCheck),
                )
                run_state_machine_as_test(seed(number)(lambda: Scenario(world)), settings=search)
                search_attempts(world, number, search)
        finally:
            world.stop()


if __name__ == "__main__":
    seen = simulate(int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)
    print(
        f"{seen.pop('scenarios')} scenarios kept every promise:", ", ".join(f"{n} {k}" for k, n in sorted(seen.items()))
    )
