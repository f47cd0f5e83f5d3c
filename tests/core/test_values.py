import dataclasses
import datetime
import decimal
import itertools

import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from remit.core.canonical import canonical, check_strict, parse_strict
from remit.core.redaction import Masker
from remit.core.results import jsonable
from remit.core.schemas import alternatives, member_schema
from remit.core.text import decode_file, visible


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1, "a": 2}',
        '{"a": NaN}',
        '{"a": 1e999}',
        '{"a": 9007199254740993}',
        '{"a": "\\ud800"}',
        "[" * 9999,
        '{"a": 1',
    ],
    ids=["repeated-key", "nan", "infinite", "huge", "surrogate", "deep", "cut-off"],
)
def test_what_parsers_disagree_on_is_refused(text):
    with pytest.raises(ValueError):
        parse_strict(text)


class Hostile:
    def __repr__(self):
        raise RuntimeError


@dataclasses.dataclass
class Point:
    on: datetime.date
    cost: decimal.Decimal


def cycle():
    loop = []
    loop += [loop, loop]
    return loop


@pytest.mark.parametrize(
    "make",
    [
        Hostile,
        object,
        cycle,
        itertools.count,
        lambda: float("nan"),
        lambda: 10**5000,
        lambda: {(1, 2): b"\xff"},
        lambda: "\ud800",
    ],
)
def test_any_result_encodes(make):
    check_strict(jsonable([make()]))


def test_structured_results_keep_their_content():
    assert jsonable(Point(datetime.date(2025, 1, 2), decimal.Decimal("1.10"))) == {"on": "2025-01-02", "cost": "1.10"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_files_decode_however_they_were_saved(encoding):
    assert decode_file('{"é": 1}'.encode(encoding)) == '{"é": 1}'


def test_hidden_characters_are_spelt_out():
    assert visible("pay\u202e\x1b[2K\rbob é\n") == "pay\\u202e\\x1b[2K\\rbob é\n"


def test_secrets_are_masked_at_any_depth():
    masker = Masker({"KEY": "a-long-secret-value", "SHORT": "key"})
    assert masker.mask({"key": ["is a-long-secret-value"]}) == {"key": ["is [secret:KEY]"]}


texts = st.text(st.characters(max_codepoint=127)) | st.text()
leaves = st.none() | st.booleans() | st.integers(-(2**53) + 1, 2**53 - 1) | st.floats(-1e30, 1e30) | texts


@settings(deadline=None, database=None, max_examples=200)
@given(st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=6))
def test_the_quick_canonical_form_is_rfc_8785(value):
    assert canonical(value) == rfc8785.dumps(value)


def test_a_recursive_union_has_no_more_alternatives_as_a_value_nests():
    either = {"anyOf": [{"$ref": "#/$defs/all"}, {"$ref": "#/$defs/any"}]}
    root = {"$defs": {name: {"properties": {"of": dict(either)}} for name in ("all", "any")}}
    options, sizes = alternatives(either, root), []
    for _ in range(8):
        options = alternatives(member_schema(options, "of"), root)
        sizes.append(len(options))
    assert sizes[-1] == sizes[1]
