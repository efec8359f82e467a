"""Type and range checks for the arguments of a sweep.

Each check takes the name of an argument or command-line flag and its value. It returns the
converted value, or raises BadInput with a message that names both.
"""

import itertools
import math
import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from trainables.errors import BadInput
from trainables.inputs import parse_value

MAX_ITEM_COUNT = 100_000  # An argument may be an infinite iterator.

_SHORT_REPR = reprlib.Repr(maxstring=80, maxother=80)


def build_type_error(argument: str, expected: str, value: Any) -> BadInput:
    label = argument if argument.startswith("--") else f"`{argument}`"
    return BadInput(f"{label} takes {expected}, not {_SHORT_REPR.repr(value)}.")


def check_count(argument: str, value: int, low: int, high: int) -> int:
    if not low <= value <= high:
        raise BadInput(f"{argument} must be an integer from {low} to {high:,}, not {value}.")
    return value


def to_boolean(argument: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_ | np.integer) or value not in (0, 1):
        raise build_type_error(argument, "True or False", value)
    return bool(value)


def to_integer(argument: str, value: Any, expected: str = "an integer") -> int:
    if not _is_number(value) or not abs(value) < math.inf or value % 1:
        raise build_type_error(argument, expected, value)
    return int(value)


def to_optional_integer(argument: str, value: Any) -> int | None:
    return None if value is None else to_integer(argument, value)


def to_optional_number(argument: str, value: Any) -> float | None:
    if value is None:
        return None
    if not _is_number(value):
        raise build_type_error(argument, "a number or None", value)
    return value if isinstance(value, int) else float(value)


def to_string(argument: str, value: Any, expected: str = "a string") -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or "\0" in text:
        raise build_type_error(argument, expected, value)
    return text


def to_location(argument: str, value: Any) -> str | None:
    """Return a path or URI as a string. The error omits any value that could hold a password."""
    if value is None:
        return None
    if not isinstance(value, str | os.PathLike | Real):
        raise BadInput(f"`{argument}` takes a path or URI, not a {type(value).__name__} object.")
    return to_string(argument, value, "a path or URI")


def to_tuple(argument: str, value: Any, expected: str) -> tuple[Any, ...]:
    if value is None:
        return ()
    is_scalar_array = isinstance(value, np.ndarray) and value.ndim == 0
    if is_scalar_array or not isinstance(value, Iterable) or isinstance(value, Mapping | bytes):
        raise build_type_error(argument, expected, value)
    items = tuple(itertools.islice(value, MAX_ITEM_COUNT + 1))
    if len(items) > MAX_ITEM_COUNT:
        raise build_type_error(argument, f"at most {MAX_ITEM_COUNT:,} items", value)
    return items


def to_paths(argument: str, value: Any) -> tuple[str, ...]:
    expected = "a path or a list of paths"
    is_single_path = isinstance(value, str | os.PathLike)
    paths = (value,) if is_single_path else to_tuple(argument, value, expected)
    if "" in paths:
        raise build_type_error(argument, expected, "")
    return tuple(to_string(argument, path, expected) for path in paths)


def to_seconds(argument: str, value: Any) -> float:
    """Return a duration in seconds, or infinity for None."""
    if value is None:
        return math.inf
    import pandas as pd  # It is slow to import, and `from sweeps import Sweep` does not need it.

    text = str(value).strip().lower()
    seconds = parse_value(text)
    with suppress(ValueError, OverflowError):
        if isinstance(seconds, str):
            seconds = pd.Timedelta(text).total_seconds()
        # pandas would parse 1,5h as 15 hours.
        if type(seconds) in (int, float) and seconds > 0 and not re.search(r",\d", text):
            return float(seconds)
    raise BadInput(
        f"{argument} takes seconds, or a time such as 45m or 1:30:00, not {value!r:.80}."
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
