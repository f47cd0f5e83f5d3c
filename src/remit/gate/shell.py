"""The commands in a shell line, found with a real parser. What cannot be known for certain stays open."""

import re
import shlex
from collections.abc import Iterator
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from remit.gate.subjects import ANYTHING, Subject, path_subject

_MAX_CHARS = 100_000
# Syntax whose meaning lies wholly in the commands inside it. Anything else, such as arithmetic or `${x@P}`, can
# run commands that are not written out.
_PLAIN = frozenset(
    {
        *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command", "comment"),
        *("if_statement", "elif_clause", "else_clause", "while_statement", "do_group", "redirected_statement"),
        *("command", "command_name", "word", "number", "string", "string_content", "raw_string", "concatenation"),
        *("simple_expansion", "variable_name", "special_variable_name", "variable_assignment"),
        *("command_substitution", "process_substitution", "file_redirect", "file_descriptor", "herestring_redirect"),
    }
)
# Where this parser and bash are known to disagree: backquotes, a word split across lines, odd white space.
_DOUBTFUL = re.compile(r"`|\S\\\n|\n\s*\\|\$\[|\$\"|[^\S \t\n]|[\x00-\x08\x0e-\x1f\x7f]|(?:^|\s)\\[ \t]")
_QUOTED = re.compile(r"'[^']*'|\"(?:[^\"\\]|\\.)*\"|\\.", re.DOTALL)


def commands_in(line: str) -> list[Subject]:
    if len(line) > _MAX_CHARS or _DOUBTFUL.search(line):
        return [ANYTHING]
    root = _parser().parse(line.encode()).root_node
    if root.has_error:
        return [ANYTHING]
    subjects: list[Subject] = []
    for node in _walk(root):
        if node.type not in _PLAIN or _text(node).startswith("(("):
            subjects.append(ANYTHING)
        elif node.type == "command":
            subjects.append(_command(node))
        elif node.type == "file_redirect":
            subjects += _redirect(node)
        elif node.type == "variable_assignment" and node.parent and node.parent.type != "command":
            subjects.append(Subject(_text(node)))
    return subjects or [Subject("")]


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def _walk(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.named_children)


def _command(node: Node) -> Subject:
    settings = [_text(child) for child in node.named_children if child.type == "variable_assignment"]
    words: list[str] = []
    written = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
    for child in written:
        if (word := _literal(child)) is None:
            break
        words.append(word)
    is_open = len(words) < len(written)
    if not words:
        return ANYTHING
    tail = " " if is_open else ""
    # A refusal of `rm *` also holds for `X=1 /bin/rm`, but leave to run `rm *` does not.
    bare = " ".join([words[0].rpartition("/")[2], *words[1:]]) + tail
    return Subject(" ".join([*settings, *words]) + tail, is_open, aliases=(bare,))


def _redirect(node: Node) -> list[Subject]:
    operator = next(_text(child) for child in node.children if not child.is_named)
    targets = [_literal(target) for target in node.children_by_field_name("destination")]
    if len(targets) > 1 or None in targets:  # The parser files any words after a redirection under it.
        return [ANYTHING]
    if not targets or targets == ["/dev/null"] or (operator in (">&", "<&") and str(targets[0]).isdecimal()):
        return []
    path = path_subject(str(targets[0]))
    return [Subject(f"{'>' if '>' in operator else '<'} {path.text}", path.is_open)]


def _literal(node: Node) -> str | None:
    """The word after quote removal, or None if the shell would expand it."""
    text = _text(node)
    if any("expansion" in part.type or "substitution" in part.type for part in _walk(node)):
        return None
    if re.search(r"[*?\[{$]|^~", _QUOTED.sub("x", text)) or "\\$" in text:
        return None
    try:
        (word,) = shlex.split(text)
    except ValueError:
        return None
    return word


def _text(node: Node) -> str:
    return (node.text or b"").decode()
