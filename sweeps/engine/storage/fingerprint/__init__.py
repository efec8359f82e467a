"""Digests of the user code that a trainer runs, and the differences between two such sets."""

from collections.abc import Iterable, Mapping

from sweeps.engine.storage.fingerprint.collector import UnitCollector
from trainables.protocol import Trainer

CODE_UNIT_PREFIXES = "function ", "class ", "module "


def compute_fingerprint(trainer: Trainer) -> dict[str, str]:
    """Return a digest of each unit of code. Script lines after the current call are ignored."""
    return UnitCollector().collect_units(trainer)


def describe_code_changes(stored: Mapping[str, str], current: Mapping[str, str]) -> list[str]:
    """Return one line for each unit that differs between the two fingerprints."""
    shared = sorted(stored.keys() & current.keys())
    changes = [f"{name} changed" for name in shared if stored[name] != current[name]]
    added = _filter_code_units(current.keys() - stored.keys())
    removed = _filter_code_units(stored.keys() - current.keys())
    # Using one more unit changes the unit that refers to it. So a unit that is only added, or only
    # removed, was not visible in the other run: its module was not imported yet, for example.
    if changes or (added and removed):
        changes += [f"{name} was added" for name in added]
        changes += [f"{name} was removed" for name in removed]
    return changes


def _filter_code_units(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if name.startswith(CODE_UNIT_PREFIXES))
