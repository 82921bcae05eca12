"""The form in which Always allow remembers a command."""

import re
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

_STRUCTURE = frozenset(
    {"program", "list", "pipeline", "subshell", "negated_command", "command", "redirected_statement", "file_redirect"}
)
_WORDS = frozenset({"word", "number", "string", "raw_string", "concatenation"})
_PARTS = _WORDS | {"command_name", "variable_assignment", "variable_name", "file_descriptor", "string_content"}
_JOINERS = frozenset({"&&", "||", "|", ";"})
_LONGEST = 10_000
# The parser and bash disagree on some of these.
_ODD_SPACE = re.compile(r"[^\S \t\n]|\\\s|[\x00-\x08\x0e-\x1f\ufeff\u200b\u2060]")


def canonical(command: str) -> str | None:
    """The same for two commands only if they differ in spacing or needless quotes.

    None where the text alone does not fix what would run: a substitution, a variable, or syntax not known here.
    """
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    if len(command) > _LONGEST or _ODD_SPACE.search(command):
        return None
    source = command.strip(" \t\n").encode()
    root = Parser(Language(tree_sitter_bash.language())).parse(source).root_node
    if root.has_error:
        return None
    form, done, joined = "", 0, False
    for node in _tokens(root):
        gap, token = source[done : node.start_byte], source[node.start_byte : node.end_byte].decode()
        if gap.strip() or not _is_fixed(node, token):
            return None
        joiner = node.type in _JOINERS
        form += "\n" if b"\n" in gap else " " if gap or joiner or joined else ""
        stands_alone = gap and source[node.end_byte : node.end_byte + 1] not in (b"<", b">")
        form += _plainly_quoted(token) if node.type in _WORDS and stands_alone else token
        done, joined = node.end_byte, joiner
    return form if form and done == len(source) else None


def _tokens(root: "Node") -> Iterator["Node"]:
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type in _STRUCTURE:
            pending += reversed(node.children)
        else:
            yield node


def _is_fixed(node: "Node", token: str) -> bool:
    if node.type == "command_name" and re.sub(r"""['"\\]""", "", token) == "eval":
        return False
    pending = [node]
    while pending:
        part = pending.pop()
        if part.is_named and part.type not in _PARTS:
            return False
        if part.type != "raw_string" and not part.children and re.search(rb"`|\$(?!\Z)", part.text or b""):
            return False
        pending += part.children
    return True


def _plainly_quoted(word: str) -> str:
    """Only for a word that is all within quotes, and that could not be taken for syntax without them."""
    quoted = re.fullmatch(r"""'([^'=]*)'|"([^"\\$`=]*)\"""", word)
    return shlex.quote(quoted.group()[1:-1]) if quoted else word
