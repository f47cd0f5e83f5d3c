"""What a run may do: its profile, the tools that it was granted and its policy, each prepared once."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from remit.core.errors import UsageError
from remit.core.event_fields import StandingPolicy
from remit.core.state import Call
from remit.core.tool import ToolSpec, wire_name
from remit.gate.history import Reading, counters_for
from remit.gate.permission import check_nested_keys, permissions, same_for_every_call
from remit.gate.schemas import Validator
from remit.gate.tool import Tool
from remit.gate.verdict import Verdict
from remit.journal.tallies import Counter
from remit.profiles.format import Approvals
from remit.profiles.misspellings import misspellings
from remit.profiles.permissions import grants, withdrawn_by
from remit.profiles.profile import Profile, fields_of, remit_fields

if TYPE_CHECKING:
    from remit.gate.policy import Policy


class Authority:
    def __init__(
        self, profile: Profile, available: Sequence[Tool], passed: Collection[str], *, check_policy: bool = True
    ) -> None:
        """`passed` names the available tools that the caller grants. The profile may grant others."""
        self.profile = profile
        self.fields = fields_of(profile)
        self.settings = remit_fields(profile)
        self._available: dict[str, Tool] = {}
        self._by_wire_name: dict[str, Tool] = {}
        for tool in available:
            self._available[tool.spec.name.lower()] = tool
            if self._by_wire_name.setdefault(wire_name(tool.spec.name).lower(), tool) is not tool:
                raise UsageError(f"Two tools are named {tool.spec.name}, ignoring case. Rename one of them.")
        wanted = {name.lower() for name in passed}
        self._unlimited = {name: tool for name, tool in self._available.items() if self._grants(tool, name in wanted)}
        self.granted = {name: tool for name, tool in self._unlimited.items() if not self._limited_by(tool)}
        self.validators = {name: Validator(tool.spec.schema, name) for name, tool in self.granted.items()}
        for tool in self.granted.values():
            check_nested_keys(tool.spec, self.fields)
        self._fixed_permissions: dict[str, list[Verdict]] = {}
        self.policy = self._compile_policy(check_policy)
        self._readings = self.policy.readings if self.policy else frozenset[Reading]()
        self.approvals = [self.settings.approvals]
        # The rules of whoever has resumed the run, where they are not its own. A call must pass both.
        self.current: Authority | None = None
        self.inherited: list[tuple[str, Policy]] = []  # Those of the runs above a child, by their profiles' names.

    def inherit(self, parents: Sequence[dict[str, Any]]) -> None:
        """`parents` is an effective profile's `inherited`."""
        from remit.gate.policy import Specs, compile_inherited

        for parent in parents:
            self.approvals = [*self.approvals, Approvals.model_validate(parent["approvals"])]
            if parent["policy"] is not None:
                policy = compile_inherited(parent["policy"], Specs.of(self._available.values()))
                self.inherited.append((parent["name"], policy))
                self._readings |= policy.readings

    def hold_to(self, current: dict[str, Any] | None) -> None:
        """`current` is an effective profile's `held_to`."""
        if current is not None:
            rules = Authority(Profile(current["profile"]), [*self._available.values()], self.known, check_policy=False)
            rules.granted = {name: tool for name, tool in rules.granted.items() if name in current["tools"]}
            self.current, self._readings = rules, self._readings | rules._readings
            self.approvals = [*self.approvals, *rules.approvals]

    @property
    def known(self) -> set[str]:
        """Every tool that exists here, granted or not, in lower case."""
        return set(self._available)

    def tool(self, name: str) -> Tool | None:
        return self.granted.get(name.lower())

    def permissions(self, call: Call, spec: ToolSpec) -> list[Verdict]:
        if (verdicts := self._fixed_permissions.get(spec.digest)) is None:
            verdicts = permissions(call, spec, self.fields)
            if same_for_every_call(spec, self.fields):
                self._fixed_permissions[spec.digest] = verdicts
        return list(verdicts)

    def standing(self, policy: StandingPolicy) -> "Policy":
        """It may name tools that this run does not have."""
        from remit.gate.policy import Specs, compile_standing

        return compile_standing(policy, Specs.of(self._available.values()))

    def check_policy_beside(self, prefix: str) -> None:
        """For tools that only some runs have. The policy may name those that the profile's other parts name."""
        from remit.gate.policy import Specs

        if self.policy is not None:
            named = [name for name in (*self.fields.permissions, *self.settings.tools) if name.startswith(prefix)]
            self.policy.check_beside(
                prefix, named, Specs.of(self._unlimited.values()), Specs.of(self._available.values())
            )

    def counters(self, call: Call, spec: ToolSpec, standing: Sequence[StandingPolicy]) -> set[Counter]:
        """The totals that any of the policies needs for this call."""
        readings = self._readings.union(*(self.standing(each).readings for each in standing))
        return counters_for(readings, call, spec) if readings else set()

    def canonical_name(self, name: str) -> str:
        known = self._available.get(name.lower()) or self._by_wire_name.get(name.lower())
        return known.spec.name if known else name

    def withdrawn_by(self, name: str) -> str | None:
        tool = self._available.get(name.lower())
        return None if tool is None else withdrawn_by(self.fields, name) or self._limited_by(tool)

    @cached_property
    def offered(self) -> list[Tool]:
        """The tools that a model is told about."""
        return [tool for tool in self.granted.values() if tool.spec.waits_for != "sign_off"]

    @cached_property
    def misspelling(self) -> str | None:
        specs = [tool.spec for tool in self.offered]
        return next(misspellings(self.fields, specs, self.known), None)

    def _grants(self, tool: Tool, passed: bool) -> bool:
        if tool.spec.waits_for in ("sign_off", "plan"):  # It can only add a person's say, so nothing withdraws it.
            return passed
        name = tool.spec.name
        return withdrawn_by(self.fields, name) is None and (passed or grants(self.fields, name))

    def _limited_by(self, tool: Tool) -> str | None:
        for name, limit in self.settings.limits.items():
            if tool.spec.waits_for not in ("sign_off", "plan") and (rule := withdrawn_by(limit, tool.spec.name)):
                return f"{name}.{rule}"
        return None

    def _compile_policy(self, check: bool) -> "Policy | None":
        if self.settings.policy is None:
            return None
        from remit.gate.policy import Specs, compile_policy

        granted = Specs.of(self._unlimited.values()) if check else None
        return compile_policy(self.settings.policy, Specs.of(self._available.values()), granted)


def approval_rules(effective: dict[str, Any]) -> list[Approvals]:
    parts = filter(None, [effective, effective.get("held_to")])
    inherited = (Approvals.model_validate(parent["approvals"]) for parent in effective.get("inherited", ()))
    return [*(remit_fields(Profile(part["profile"])).approvals for part in parts), *inherited]
