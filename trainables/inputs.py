"""Parses KEY=VALUE assignments and their values from the command line."""

import ast
import json
import re
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from trainables.errors import BadInput
from trainables.names import match_name

_NAMED_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
_BRACKET_PAIRS = {"[": "]", "(": ")", "{": "}"}
_QUOTED_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.DOTALL)


def parse_assignments(texts: Iterable[str], fields: Collection[str], flag: str) -> dict[str, str]:
    """Split each KEY=VALUE. VALUE keeps its whitespace, except in the form `KEY = VALUE`."""
    assignments: dict[str, str] = {}
    for text in texts:
        # A field's name may itself contain "=" or whitespace.
        if exact_matches := [field for field in fields if text.startswith(f"{field}=")]:
            field = max(exact_matches, key=len)
            value = text[len(field) + 1 :]
        else:
            key, separator, value = text.partition("=")
            if not key.strip() or not separator:
                raise BadInput(f"{flag} takes KEY=VALUE, not {text!r}.")
            field = match_name(key.strip(), fields, "field")
            value = value.strip() if key[-1].isspace() else value
        if assignments.setdefault(field, value) != value:
            raise BadInput(f"{flag} gives {field} twice: {assignments[field]} and {value}.")
    return assignments


def parse_value(text: str) -> Any:
    """Parse a number, boolean, None, list, tuple or dict. Return any other text unchanged."""
    for parse in int, float, json.loads, _parse_python_literal:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return text


def _parse_python_literal(text: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # for an invalid escape sequence
        tree = ast.parse(text.strip(), mode="eval")
    return ast.literal_eval(_ConstantSubstituter().visit(tree))


class _ConstantSubstituter(ast.NodeTransformer):
    """Extends Python's literals with true, false, null, nan, inf and float("nan")."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        name = node.id.lower()
        return ast.Constant(_NAMED_CONSTANTS[name] if name in _NAMED_CONSTANTS else float(name))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("float"), [ast.Constant(str(text))], []):
                return ast.Constant(float(text))
        return node


def split_items(text: str) -> list[str]:
    """Split `text` at the commas that are outside brackets and outside a quoted item."""
    items = []
    start = index = 0
    while index < len(text):
        if text[index] == ",":
            items.append(text[start:index])
            start = index = index + 1
        elif text[index] in _BRACKET_PAIRS:
            index = _find_bracket_end(text, index) or index + 1
        elif (quoted := _QUOTED_STRING.match(text, index)) and not text[start:index].strip():
            index = quoted.end()
        else:
            index += 1
    return [*items, text[start:]]


def _find_bracket_end(text: str, index: int) -> int | None:
    """Return the index after the bracket that closes `text[index]`, or None if none does."""
    closing_brackets = []
    while index < len(text):
        if quoted := _QUOTED_STRING.match(text, index):
            index = quoted.end()
            continue
        if text[index] in _BRACKET_PAIRS:
            closing_brackets.append(_BRACKET_PAIRS[text[index]])
        elif text[index] == closing_brackets[-1]:
            closing_brackets.pop()
            if not closing_brackets:
                return index + 1
        index += 1
    return None
