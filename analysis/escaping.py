"""Escaping the characters that UTF-8, pandas or a database rejects: lone surrogates and NUL."""

from typing import Any

from pydantic import BaseModel


def escape_text(text: str) -> str:
    """Return `text` with each lone surrogate and NUL replaced by its Python escape sequence."""
    return text.encode("utf-8", "backslashreplace").decode().replace("\0", r"\x00")


def escape_nested(value: Any) -> Any:
    """Apply `escape_text` to every string in `value`, including dictionary keys."""
    match value:
        case str():
            return escape_text(value)
        case dict():
            return {escape_nested(key): escape_nested(item) for key, item in value.items()}
        case list():
            return [escape_nested(item) for item in value]
        case tuple():
            return tuple(escape_nested(item) for item in value)
        case BaseModel():
            return value.model_copy(update=escape_nested(dict(value)))
        case _:
            return value
