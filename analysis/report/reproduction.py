"""Formats the command that reproduces a trial."""

import shlex
from collections.abc import Mapping
from typing import Any

from analysis.base_results import BaseResults
from analysis.literals import format_literal
from analysis.schema import DEFAULTS_TRIAL, SweepSpec, TrialRecord, format_value


def format_reproduce_command(results: BaseResults) -> str | None:
    """Return the command that trains the best setting, or the call where there is no script."""
    best = results.best
    return None if best is None else format_trial_command(results.description, best)


def format_trial_command(description: SweepSpec, record: TrialRecord) -> str | None:
    """Return the shell command or Python call that trains `record` again, if there is one."""
    seed = min(record.seeds)
    if not description.command:
        config = _format_config(description, description.get_trial_config(record))
        if description.call:
            return description.call.format(config=config, seed=seed)
        call = f"{description.trainable}({config}, seed={seed})"
        return call if description.is_function else None
    trial = "defaults" if record.trial == DEFAULTS_TRIAL else record.trial
    argv = [argument.format(trial=trial, seed=seed) for argument in description.command]
    for name, value in record.params.items():
        argv += ["--set", f"{name}={_format_set_value(description, name, value)}"]
    return shlex.join(argv)


def _format_set_value(description: SweepSpec, name: str, value: Any) -> str:
    if text := description.set_values.get(name, {}).get(format_value(value)):
        return text
    if name in description.cast_fields and type(value) in (int, float):
        return f"{type(value).__name__}({value!r})"
    return format_value(value)


def _format_config(description: SweepSpec, config: Mapping[str, Any]) -> str:
    items = []
    for name, value in config.items():
        literals = {} if isinstance(value, str) else description.literals.get(name, {})
        items.append(f"{name!r}: {literals.get(format_value(value)) or format_literal(value)}")
    return f"{{{', '.join(items)}}}"
