"""The fields of a SweepSpec from which the Reproduce command of any trial is formatted."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from analysis.literals import format_literal, is_preserved_by_json
from analysis.schema import SweepSpec, format_value
from sweeps.engine.storage.store import MAX_DIRECTORY_NAME_BYTES
from sweeps.planning.declaration import SweepDeclaration
from sweeps.planning.reproduce_call import build_call_template, escape_braces
from trainables.errors import BadInput
from trainables.field_values import FieldParser
from trainables.inputs import parse_assignments
from trainables.protocol import Config, Trainer


def can_train_without_script(
    trainer: Trainer, inputs: Sequence[str], configs: list[Config]
) -> bool:
    """Return whether `latentsweep train` has everything that the sweep's trials need."""
    from trainables.built_in import (
        BUILT_IN_TRAINERS,
    )  # It loads `core`, which a function does not need.

    is_built_in = any(trainer is built_in for built_in in BUILT_IN_TRAINERS.values())
    # The script may register an environment, and only its sys.path may find a "module:Name-v0".
    module_ids = [value for config in configs for value in config.values() if ":" in str(value)]
    return is_built_in and all(Path(str(name)).is_file() for name in [*inputs, *module_ids])


def add_train_command(spec: SweepSpec, defaults: Config, setting_names: Sequence[str]) -> SweepSpec:
    """Return `spec` with a `latentsweep train` command for its built-in model."""
    parsers = {name: FieldParser.from_defaults(name, defaults) for name in defaults}
    sets = [
        f"{name}={_format_set_value(name, spec.fixed[name], parsers)}" for name in setting_names
    ]
    argv = ["latentsweep", "train", spec.trainable, "--seed={seed}"]
    return _add_command(spec, argv, sets, parsers)


def add_script_command(
    spec: SweepSpec,
    script: Sequence[str],
    sets: Sequence[str],
    parsers: Mapping[str, FieldParser],
) -> SweepSpec:
    """Return `spec` with a command that runs `script` with the original `sets`."""
    name = spec.name
    if len(quote(f"{name}-trial-defaults", safe=" ", errors="replace")) > MAX_DIRECTORY_NAME_BYTES:
        name = name[:40]
    argv = [
        *map(escape_braces, script),
        f"--name={escape_braces(name)}-trial-{{trial}}",
        f"--seeds={len(spec.seeds)}",
    ]
    return _add_command(spec, argv, sets, parsers)


def add_function_call(spec: SweepSpec, sweep: SweepDeclaration) -> SweepSpec:
    """Return `spec` with a Python call of the sweep's function."""
    fixed_values = {name: [value] for name, value in spec.fixed.items()}
    values = _list_searched_values(spec) | fixed_values
    literals: dict[str, dict[str, str]] = {}
    for name, field_values in values.items():
        for value in field_values:
            if not is_preserved_by_json(value):
                literals.setdefault(name, {})[format_value(value)] = format_literal(value)
    return spec.model_copy(update={"call": build_call_template(sweep), "literals": literals})


def _add_command(
    spec: SweepSpec,
    argv: Sequence[str],
    sets: Sequence[str],
    parsers: Mapping[str, FieldParser],
) -> SweepSpec:
    set_values: dict[str, dict[str, str]] = {}
    for name, values in _list_searched_values(spec).items():
        for value in values:
            if (text := _format_set_value(name, value, parsers)) != format_value(value):
                set_values.setdefault(name, {})[format_value(value)] = text
    range_names = [dimension.name for dimension in spec.dimensions if not dimension.choices]
    set_arguments = [argument for text in sets for argument in ("--set", escape_braces(text))]
    return spec.model_copy(
        update={
            "command": (*argv, *set_arguments),
            "set_values": set_values,
            "cast_fields": tuple(
                name for name in range_names if parsers[name].reads_numbers_as_text
            ),
        }
    )


def _list_searched_values(spec: SweepSpec) -> dict[str, list[Any]]:
    """Return the choices of each searched field, and its default, which may be the winner."""
    values = {dimension.name: list(dimension.choices) for dimension in spec.dimensions}
    for name, default in (spec.baseline or {}).items():
        if format_value(default) not in map(format_value, values[name]):
            values[name].append(default)
    return values


def _format_set_value(name: str, value: Any, parsers: Mapping[str, FieldParser]) -> str:
    """Return the simplest printable text that --set parses back to exactly `value`."""
    literal = format_literal(value)
    candidates = [format_value(value), json.dumps(value), literal, f"({literal})"]
    if type(value) in (int, float):
        candidates.insert(1, f"{type(value).__name__}({value!r})")
    for text in filter(str.isprintable, candidates):
        with suppress(BadInput):
            is_unambiguous = parse_assignments([f"{name}={text}"], parsers, "--set") == {name: text}
            if is_unambiguous and format_literal(parsers[name].parse_text(text)) == literal:
                return text
    return literal
