"""Matches user-supplied names to known names, and suggests corrections."""

import difflib
from collections.abc import Collection

from trainables.errors import BadInput


def format_closest_match(raw_name: str, known_names: Collection[str]) -> str:
    """Return "Did you mean ...? " with the closest known name, or "" if none is close."""
    names_by_key = {normalize_name(name): name for name in known_names}
    matches = difflib.get_close_matches(normalize_name(raw_name), names_by_key, n=1, cutoff=0.5)
    return f"Did you mean {names_by_key[matches[0]]!r}? " if matches else ""


def format_suggestions(raw_name: str, known_names: Collection[str]) -> str:
    return (
        f"{format_closest_match(raw_name, known_names)}Known: {', '.join(known_names) or 'none'}."
    )


def match_name(raw_name: str, known_names: Collection[str], kind: str) -> str:
    """Return the known name that equals `raw_name` up to case and separators, or raise BadInput."""
    if raw_name in known_names:
        return raw_name
    matches = [name for name in known_names if normalize_name(name) == normalize_name(raw_name)]
    if len(matches) != 1:
        raise BadInput(f"Unknown {kind} {raw_name!r}. {format_suggestions(raw_name, known_names)}")
    return matches[0]


def normalize_name(name: str) -> str:
    return name.strip().casefold().translate(str.maketrans("", "", "-_ +"))
