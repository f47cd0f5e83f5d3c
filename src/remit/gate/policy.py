"""Cedar policies, parsed once. A call needs a `permit`; `forbid` wins, or asks if it is annotated `@ask`."""

import copy
import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import cedarpy
from pydantic_core import to_json

from remit.core.errors import UsageError
from remit.core.event_fields import Requirement, StandingPolicy
from remit.core.tool import ToolSpec
from remit.gate import cedar_uses
from remit.gate.annotations import requirement_of
from remit.gate.cedar_schema import literal_mistake, policy_mistakes, type_mismatches
from remit.gate.cedar_values import to_cedar
from remit.gate.tool import Tool
from remit.gate.verdict import Verdict

_NO_ENTITIES = cedarpy.Entities.from_json_str("[]")
_ANY = {"op": "All"}
_PERMIT_ALL = {"effect": "permit", "principal": _ANY, "action": _ANY, "resource": _ANY, "conditions": []}


class PolicyError(UsageError):
    def __init__(self, *mistakes: str) -> None:
        super().__init__("\n  ".join(["The policy cannot be used. Correct the following:", *mistakes]))
        self.mistakes = list(mistakes)


@lru_cache(maxsize=64)
def compile_policy(text: str, known: "Specs", granted: "Specs | None") -> "Policy":
    """With `granted`, the rules are also checked against those tools' schemas."""
    policy = Policy(text, known.specs, every_action_known=granted is not None)
    if granted is not None:
        policy.check(granted.specs, known.specs)
    return policy


@lru_cache(maxsize=256)
def compile_standing(standing: StandingPolicy, known: "Specs") -> "Policy":
    name = f"{standing.scope}_policy"
    return Policy(standing.text, known.specs, every_action_known=False, name=name, needs_permit=False)


@lru_cache(maxsize=64)
def compile_inherited(text: str, known: "Specs") -> "Policy":
    """A parent's `permit` rules are about its own tools, so only its `forbid` rules bind a child."""
    permissive = f"{text}\npermit(principal, action, resource);"
    return Policy(permissive, known.specs, every_action_known=False, name="parent_policy")


def check_standing(text: str) -> None:
    """As far as that can be done without any tool."""
    Policy(text, (), every_action_known=False).check_alone()


@dataclass(frozen=True)
class Specs:
    """Tools as a cache key."""

    specs: Sequence[ToolSpec] = field(compare=False)
    digests: tuple[str, ...]

    @classmethod
    def of(cls, tools: Iterable[Tool]) -> "Specs":
        specs = [tool.spec for tool in tools if tool.spec.waits_for is None]
        return cls(specs, tuple(spec.digest for spec in specs))


class Policy:
    def __init__(
        self,
        text: str,
        tools: Sequence[ToolSpec],
        *,
        every_action_known: bool,
        name: str = "policy",
        needs_permit: bool = True,
    ) -> None:
        """Without `needs_permit`, a policy that has no `permit` only restricts."""
        self._name, self._tools, self._is_checked = name, tools, every_action_known
        self._mismatches: dict[str, str] = {}  # By the digests of the tools that have been called.
        try:
            parsed = json.loads(cedarpy.policies_to_json_str(text))
        except ValueError as error:
            raise PolicyError(f"it is not valid Cedar: {error}") from None
        if parsed["templates"]:
            raise PolicyError("it holds a template (?principal or ?resource); write the entity out")
        self._rules: dict[str, dict[str, Any]] = parsed["staticPolicies"]
        _canonicalize_actions(self._rules, {tool.name.lower(): tool.name for tool in tools}, every_action_known)
        self._requirements = {rule: found for rule in self._rules if (found := self._requirement(rule))}
        self.has_permit = any(rule["effect"] == "permit" for rule in self._rules.values())
        if not needs_permit and not self.has_permit:
            self._rules["otherwise"] = _PERMIT_ALL
        self._all = _policy_set(self._rules)
        self._permits = _policy_set({name: rule for name, rule in self._rules.items() if rule["effect"] == "permit"})
        rules = list(self._rules.values())
        self.readings = cedar_uses.readings(rules, tools)  # Only what a rule reads is counted.
        self.read_as_text = cedar_uses.read_as_text(rules)
        self.reads_the_clock = any(use.path[0] == "now" for use in cedar_uses.uses(rules))

    def check_alone(self) -> None:
        if not self._rules:
            raise PolicyError("it has no rules")
        found = (
            (name, cedar_uses.history_mistake(rule) or literal_mistake(rule)) for name, rule in self._rules.items()
        )
        if mistakes := [f"{self._label(name)}: {mistake}" for name, mistake in found if mistake]:
            raise PolicyError(*mistakes)

    def check(self, granted: Sequence[ToolSpec], known: Sequence[ToolSpec]) -> None:
        if mistakes := policy_mistakes(self._rules, granted, known):
            raise PolicyError(*(f"{self._label(name)}: {mistake}" for name, mistake in mistakes.items()))

    def check_beside(self, prefix: str, named: Collection[str], granted: "Specs", known: "Specs") -> None:
        """Tools with this prefix come later, and only their names are known. Rules about other tools are checked."""
        names = {name.lower(): name for name in (*(tool.name for tool in known.specs), *named)}
        _canonicalize_actions(copy.deepcopy(self._rules), names, strict=True)
        others = {name: rule for name, rule in self._rules.items() if f'"{prefix}' not in json.dumps(rule)}
        if mistakes := policy_mistakes(others, granted.specs, known.specs):
            raise PolicyError(*(f"{self._label(name)}: {mistake}" for name, mistake in mistakes.items()))

    def mismatch(self, tool: ToolSpec) -> Verdict | None:
        """To Cedar, values of different types are just unequal, so a `forbid` that compares them would never apply."""
        if self._is_checked:
            return None
        if tool.digest not in self._mismatches:
            found = type_mismatches(self._rules, tool, self._tools).items()
            self._mismatches[tool.digest] = "; ".join(f"{self._label(name)}: {mistake}" for name, mistake in found)
        if not (mistakes := self._mismatches[tool.digest]):
            return None
        return Verdict("deny", f"{self._name}.error", f"The policy does not fit {tool.name}'s types. {mistakes}.")

    def decide(
        self, user: str, attributes: dict[str, Any], profile: str, tool: str, context: dict[str, Any]
    ) -> Verdict:
        entities = _person(user, attributes) if attributes else _NO_ENTITIES
        request = {
            "principal": {"type": "User", "id": user},
            "action": {"type": "Action", "id": tool},
            "resource": {"type": "Profile", "id": profile},
            "context": to_json(context).decode(),
        }
        result = cedarpy.is_authorized(request, self._all, entities)
        # Cedar skips a rule that errors, which would let a broken `forbid` allow the call.
        if result.diagnostics.errors or result.decision == cedarpy.Decision.NoDecision:
            failures = sorted(map(self._failure, result.diagnostics.errors))
            return Verdict("deny", f"{self._name}.error", " ".join(["The policy failed.", *failures]))
        deciding = sorted(result.diagnostics.reasons, key=lambda name: (len(name), name))
        if result.allowed:
            return Verdict("allow", self._label(deciding[0]))
        for name in deciding:
            if "ask" not in self._annotations(name):
                return Verdict("deny", self._label(name), f"The rule {self._label(name)} forbids it.")
        if not deciding or not cedarpy.is_authorized(request, self._permits, entities).allowed:
            return Verdict("deny", f"{self._name}.no_permit", "No rule in the policy permits it.")
        reasons = [self._annotations(name)["ask"] or f"The rule {self._label(name)} asks." for name in deciding]
        requirements = tuple(self._requirements[name] for name in deciding if name in self._requirements)
        return Verdict("ask", self._label(deciding[0]), "; ".join(reasons).replace(".; ", ". "), requirements)

    def _failure(self, error: str) -> str:
        """Cedar knows a rule by its position, and its author by its `@id`."""
        found = re.fullmatch(r"error while evaluating policy `(\w+)`: (.*)", error, re.DOTALL)
        if found is None:
            return f"{error}."
        name, problem = found.groups()
        missing = re.match(r"record does not have the attribute `(.*?)`", problem)
        if missing and (field := cedar_uses.argument_through(self._rules[name], missing[1])):
            return (
                f"The rule {self._label(name)} needs a value for {field}, so give one in the call. Where a call "
                f"may have none, the policy's author can begin the condition with `context.args has {field} &&`."
            )
        return f"The rule {self._label(name)} cannot be evaluated: {problem}."

    def _requirement(self, name: str) -> Requirement | None:
        forbids = self._rules[name]["effect"] == "forbid"
        try:
            return requirement_of(self._label(name), self._annotations(name), forbids=forbids)
        except ValueError as error:
            raise PolicyError(f"{self._label(name)}: {error}") from None

    def _annotations(self, name: str) -> dict[str, str | None]:
        return dict(self._rules[name].get("annotations", {}))

    def _label(self, name: str) -> str:
        return f"{self._name}.{self._annotations(name).get('id') or name}"


def _person(user: str, attributes: dict[str, Any]) -> str:
    return json.dumps([{"uid": {"type": "User", "id": user}, "attrs": to_cedar(attributes, {}, {}), "parents": []}])


def _policy_set(rules: dict[str, Any]) -> cedarpy.PolicySet:
    return cedarpy.PolicySet.from_json_str(json.dumps({"staticPolicies": rules, "templates": {}, "templateLinks": []}))


def _canonicalize_actions(rules: dict[str, Any], names: dict[str, str], strict: bool) -> None:
    """A misspelt action would make its rule match nothing, so it is refused."""
    for action in cedar_uses.actions_in(rules):
        if strict and action["id"].lower() not in names:
            known = ", ".join(names.values())
            raise PolicyError(f'Action::"{action["id"]}" is not a tool; the tools are {known}')
        action["id"] = names.get(action["id"].lower(), action["id"])
