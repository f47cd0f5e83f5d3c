"""YAML as people mean it: `no`, `12:30`, `007` and dates are text, and a key cannot silently replace another."""

import json
import re
from typing import Any

import yaml

from remit.core.canonical import MAX_DEPTH, check_strict
from remit.core.errors import UsageError

MAX_VALUES = 500_000

_TYPES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]{0,14})",
    "float": r"-?(0|[1-9][0-9]{0,14})\.[0-9]+",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    pass


_Loader.yaml_implicit_resolvers = {
    None: [(f"tag:yaml.org,2002:{name}", re.compile(rf"(?:{pattern})\Z")) for name, pattern in _TYPES.items()]
}


def parse_yaml(text: str, source: str) -> Any:
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            raise ValueError("it is empty")
        _measure(root, 0, {})
        check_strict(document := loader.construct_document(root))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        cause = "indent with spaces, and not with tabs" if "\\t" in str(error.problem) else error.problem
        if found := re.search(r"(^ *|:|-)\xa0", text, re.MULTILINE):
            cause = (
                f"{cause}; line {text.count(chr(10), 0, found.end()) + 1} has a no-break space where a space belongs"
            )
        raise UsageError(f"{source} is not YAML{line}: {cause}. Correct it and try again.") from None
    except RecursionError:
        raise UsageError(f"{source} is nested more than {MAX_DEPTH} levels deep. Flatten it.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{source} cannot be read: {str(error).splitlines()[0]}. Correct it and try again.") from None
    return document


def with_scenario(text: str, scenario: dict[str, str], source: str) -> str:
    """The suite's text with one more scenario. Everything else stays as it was written, comments too."""
    root = yaml.compose(text, _Loader)
    assert root is not None
    scenarios = next(value for key, value in root.value if key.value == "scenarios")
    last, entry = scenarios.value[-1], json.dumps(scenario)
    if scenarios.flow_style:
        at, addition = last.end_mark.index, f", {entry}"
    else:
        while isinstance(last, yaml.CollectionNode) and not last.flow_style:  # A block's own end is the next token.
            last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
        line_end = re.compile(r"(?=\r?\n)|\Z").search(text, len(text[: last.end_mark.index].rstrip()))
        assert line_end is not None
        at, indent = line_end.start(), ("\r\n" if "\r\n" in text else "\n") + " " * scenarios.start_mark.column
        lines = yaml.safe_dump([scenario], sort_keys=False).splitlines()
        addition = "".join(indent + line for line in lines)
    changed, wanted = text[:at] + addition + text[at:], parse_yaml(text, source)
    try:
        if parse_yaml(changed, source) == wanted | {"scenarios": [*wanted["scenarios"], scenario]}:
            return changed
    except UsageError:
        pass
    raise UsageError(f"A scenario cannot be added to {source} as it is laid out. Write out its last scenario in full.")


def _measure(node: yaml.Node, depth: int, sizes: dict[int, int]) -> int:
    """How many values a node stands for, with its aliases written out."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if id(node) not in sizes:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            _refuse_repeated_keys(node)
            children = [part for pair in node.value for part in pair]
        sizes[id(node)] = 1 + sum(_measure(child, depth + 1, sizes) for child in children)
    if sizes[id(node)] > MAX_VALUES:
        raise ValueError(f"with its aliases written out, it holds more than {MAX_VALUES:,} values")
    return sizes[id(node)]


def _refuse_repeated_keys(node: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise ValueError(f"the key {key.value!r:.60} appears a second time at line {key.start_mark.line + 1}")
            seen.add(key.value)
