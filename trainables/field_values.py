"""Parsing a command-line value according to the values declared for its field."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, Literal, Self

from pydantic import TypeAdapter, ValidationError

from trainables.errors import BadInput
from trainables.inputs import parse_value, split_items

ValueType = Literal["none", "bool", "number", "text", "list", "dict", "other"]

_TYPE_DESCRIPTIONS: dict[ValueType, str] = {
    "bool": "true or false",
    "number": "a number such as 0.5 or 1e-3",
    "list": "a list such as [8, 8]",
    "dict": 'a dict such as {"size": 8}',
    "text": "text, in quotes if it looks like another type",
}
_BOOL_ADAPTER = TypeAdapter(bool)
# repr() writes floats of this magnitude with an exponent, and those must parse as floats again.
_MAX_EXPONENT_INTEGER = 1e16


def get_value_type(value: Any) -> ValueType:
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, Real):
        return "number"
    if isinstance(value, str | os.PathLike):
        return "text"
    if isinstance(value, list | tuple):
        return "list"
    return "dict" if isinstance(value, Mapping) else "other"


class FieldParser:
    """Converts the VALUE of --set KEY=VALUE, or one item of --search, for the field `name`.

    `declared_values` are its default, choices, range bounds or fixed value. Of two with the same
    text, the first is used. `requires_integer` is true for a field declared as an integer range.
    """

    def __init__(
        self, name: str, declared_values: Iterable[Any], requires_integer: bool = False
    ) -> None:
        values = list(declared_values)
        self.name = name
        self.requires_integer = requires_integer
        self.types = {get_value_type(value) for value in values} - {"other"}
        numbers = [value for value in values if get_value_type(value) == "number"]
        self._has_only_integers = bool(numbers) and all(isinstance(n, Integral) for n in numbers)
        # A default of 0 or 1 often stands for a float.
        self.is_integer = self._has_only_integers and any(abs(number) > 1 for number in numbers)
        self._declared_by_text: dict[str, Any] = {}
        for value in values:
            with suppress(TypeError, ValueError):  # a built-in model also takes a Path
                self._declared_by_text.setdefault(_format_text(value), value)

    @classmethod
    def from_defaults(cls, name: str, defaults: Mapping[str, Any]) -> Self:
        return cls(name, [defaults[name]] if name in defaults else [])

    @property
    def reads_numbers_as_text(self) -> bool:
        """Whether some numbers need int(...) or float(...) to be parsed as numbers."""
        return not self.accepts_type("number") or any(
            isinstance(value, str) and get_value_type(parse_value(value)) == "number"
            for value in self._declared_by_text.values()
        )

    def accepts_type(self, value_type: ValueType) -> bool:
        """A field with no declared value other than None accepts every type."""
        return value_type in self.types or (self.types <= {"none"} and value_type != "other")

    def is_declared(self, text: str) -> bool:
        return text in self._declared_by_text

    def parse_text(self, text: str) -> Any:
        """Return the value that `text` denotes, or raise BadInput."""
        stripped = text.strip()
        if cast := re.fullmatch(r"(int|float)\((.+)\)", stripped):
            with suppress(ValueError):
                number = (int if cast[1] == "int" else float)(cast[2].strip("'\""))
                return self._convert_number(number, "") if self.requires_integer else number
        if self.is_declared(text):
            return self._declared_by_text[text]
        if stripped in ("None", "null"):
            return None
        value = parse_value(stripped)
        value_type = get_value_type(value)
        if value_type == "text":
            is_quoted = value != stripped and stripped[0] == stripped[-1] and stripped[0] in "'\""
            if self.accepts_type("text") and (stripped or "text" in self.types):
                return value if is_quoted else text
        elif self.types == {"text"}:
            return text
        elif isinstance(value, tuple) and len(split_items(stripped)) > 1:
            if "list" in self.types:
                return value
            if self.accepts_type("number"):  # probably a decimal comma
                raise self._build_error(text)
        elif value is None:
            return None
        elif self.accepts_type(value_type):
            if value_type == "number":
                return self._convert_number(value, stripped)
            return self._match_declared_container(value)
        if "text" in self.types:
            return text
        if "bool" in self.types:
            with suppress(ValidationError):
                return _BOOL_ADAPTER.validate_python(stripped)
        raise self._build_error(text)

    def _convert_number(self, number: float, text: str) -> float:
        if isinstance(number, int):
            return number
        is_integral = number.is_integer() and abs(number) < _MAX_EXPONENT_INTEGER
        if self.requires_integer and not is_integral:
            raise BadInput(f"{self.name}={number} is refused: it takes whole numbers.")
        is_integer = self.requires_integer or (self._has_only_integers and "e" in text.lower())
        return int(number) if is_integral and is_integer else number

    def _match_declared_container(self, value: Any) -> Any:
        """JSON syntax has no tuples, so [8,8] denotes a declared (8, 8)."""
        with suppress(TypeError, ValueError):
            text = _format_text(value)
            declared = self._declared_by_text.get(text)
            if isinstance(declared, list | tuple | dict) and repr(json.loads(text)) == repr(value):
                return declared
        return value

    def _build_error(self, text: str) -> BadInput:
        expected = [_TYPE_DESCRIPTIONS[name] for name in _TYPE_DESCRIPTIONS if name in self.types]
        description = ", or ".join(expected) or "a number, text in quotes or a list in brackets"
        return BadInput(f"{self.name}={text!r} is refused: it takes {description}.")


def _format_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
