"""Python source text for config values."""

import json
import math
from collections.abc import Mapping
from typing import Any


def format_literal(value: Any) -> str:
    """Return an expression that evaluates to `value`, which must be JSON-serializable.

    Unlike repr(), it needs no imports for NaN, infinity, NumPy floats or enum members.
    """
    if isinstance(value, Mapping):
        items = (f"{format_literal(key)}: {format_literal(item)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(format_literal, value))}]"
    if isinstance(value, tuple):
        trailing_comma = "," if len(value) == 1 else ""
        return f"({', '.join(map(format_literal, value))}{trailing_comma})"
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else f"float('{float(value)}')"
    if isinstance(value, str):
        return str.__repr__(value)
    return repr(value) if value is None or isinstance(value, bool) else repr(int(value))


def is_preserved_by_json(value: Any) -> bool:
    """Return False if `value` holds a tuple or a dict key that is not a string."""
    return format_literal(json.loads(json.dumps(value))) == format_literal(value)
