"""Resolves abbreviated Gymnasium ids, and digests environment specs."""

import hashlib
import json
import re
import sys
from collections.abc import Collection
from typing import Any

from trainables.errors import BadInput
from trainables.names import format_closest_match, normalize_name


def resolve_environment_id(
    raw_name: str, built_in_names: Collection[str], kind: str, hint: str
) -> str:
    """Return the name in `built_in_names` or the registered id that `raw_name` denotes.

    The version suffix and the MiniGrid prefix may be omitted. Raises BadInput if the name is
    unknown or ambiguous; `kind` and `hint` appear in the message.
    """

    def normalize_id(name: str) -> str:
        return re.sub(r"^(minigrid|latentsweep/)", "", normalize_name(name))

    def find_matches(known_names: Collection[str]) -> list[str]:
        spellings = {
            name: (normalize_id(name), normalize_id(re.sub(r"-v\d+$", "", name)))
            for name in known_names
        }
        return [name for name in known_names if normalize_id(raw_name) in spellings[name]]

    if ":" in raw_name:  # in "module:id", Gymnasium imports the module first
        return raw_name.strip()
    if raw_name in getattr(sys.modules.get("gymnasium"), "registry", ()):
        return raw_name
    if matches := find_matches(built_in_names):
        return matches[0]
    import gymnasium
    import minigrid  # noqa: F401  (registers its ids)

    matches = [raw_name] if raw_name in gymnasium.registry else find_matches(gymnasium.registry)
    if len(matches) > 1:
        raise BadInput(f"The {kind} {raw_name!r} could be {' or '.join(matches)}.")
    if not matches:
        suggestion = format_closest_match(raw_name, [*built_in_names, *gymnasium.registry])
        raise BadInput(f"Unknown {kind} {raw_name!r}. {suggestion}{hint}")
    return matches[0]


def compute_spec_digest(spec: Any) -> str:
    """Digest the arguments that `spec` is registered with. The fingerprint covers its code."""
    wrapper_names = [wrapper.name for wrapper in spec.additional_wrappers]
    values = [spec.kwargs, spec.max_episode_steps, wrapper_names]
    text = json.dumps(values, skipkeys=True, default=lambda value: type(value).__name__)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
