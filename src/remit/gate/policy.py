"""Cedar policies, parsed once. A call needs a `permit`; `forbid` wins, or asks if it is annotated `@ask`."""

import json
from collections.abc import Sequence
from typing import Any

import cedarpy

from remit.core.errors import UsageError
from remit.core.tool import ToolSpec
from remit.gate.verdict import Verdict


class Policy:
    def __init__(self, text: str, tools: Sequence[ToolSpec]) -> None:
        try:
            parsed = json.loads(cedarpy.policies_to_json_str(text))
        except ValueError as error:
            raise UsageError(f"The policy is not valid Cedar: {error}. Correct it and try again.") from None
        if parsed["templates"]:
            raise UsageError("The policy holds a template (?principal or ?resource). Write the entity out.")
        self._rules: dict[str, dict[str, Any]] = parsed["staticPolicies"]
        _canonicalize_actions(self._rules, {tool.name.lower(): tool.name for tool in tools})
        self._all = _policy_set(self._rules)
        self._permits = _policy_set({name: rule for name, rule in self._rules.items() if rule["effect"] == "permit"})

    def decide(self, user: str, profile: str, tool: str, context: dict[str, Any]) -> Verdict:
        request = {
            "principal": {"type": "User", "id": user},
            "action": {"type": "Action", "id": tool},
            "resource": {"type": "Profile", "id": profile},
            "context": json.dumps(context),
        }
        result = cedarpy.is_authorized(request, self._all, "[]")
        # Cedar skips a rule that errors, which would let a broken `forbid` allow the call.
        if result.diagnostics.errors or result.decision == cedarpy.Decision.NoDecision:
            return Verdict("deny", "policy.error", f"The policy failed: {'; '.join(result.diagnostics.errors)}.")
        deciding = sorted(result.diagnostics.reasons, key=lambda name: (len(name), name))
        if result.allowed:
            return Verdict("allow", self._label(deciding[0]))
        for name in deciding:
            if "ask" not in self._annotations(name):
                return Verdict("deny", self._label(name), f"The rule {self._label(name)} forbids it.")
        if not deciding or not cedarpy.is_authorized(request, self._permits, "[]").allowed:
            return Verdict("deny", "policy.no_permit", "No rule in the policy permits it.")
        reasons = [self._annotations(name)["ask"] or f"The rule {self._label(name)} asks." for name in deciding]
        return Verdict("ask", self._label(deciding[0]), "; ".join(reasons))

    def _annotations(self, name: str) -> dict[str, str | None]:
        return dict(self._rules[name].get("annotations", {}))

    def _label(self, name: str) -> str:
        return f"policy.{self._annotations(name).get('id') or name}"


def _policy_set(rules: dict[str, Any]) -> cedarpy.PolicySet:
    return cedarpy.PolicySet.from_json_str(json.dumps({"staticPolicies": rules, "templates": {}, "templateLinks": []}))


def _canonicalize_actions(node: Any, names: dict[str, str]) -> None:
    """A misspelt action would make its rule match nothing, so it is refused."""
    if isinstance(node, dict) and node.get("type") == "Action" and isinstance(node.get("id"), str):
        if node["id"].lower() not in names:
            known = ", ".join(names.values())
            raise UsageError(f'The policy names Action::"{node["id"]}", which is not a tool. The tools are: {known}.')
        node["id"] = names[node["id"].lower()]
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            _canonicalize_actions(child, names)
