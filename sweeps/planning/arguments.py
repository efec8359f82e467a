"""Type checks for the arguments of `Sweep`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sweeps.engine.options import normalize_options
from sweeps.engine.validation import build_type_error, to_integer, to_string, to_tuple
from sweeps.planning.declaration import SweepDeclaration
from trainables.protocol import Trainer


def normalize_arguments(sweep: SweepDeclaration) -> SweepDeclaration:
    """Return `sweep` with each argument in its annotated type, or raise BadInput.

    Ranges are checked later, since the command line may replace the value.
    """
    _check_trainable(sweep.trainable)
    steps = sweep.steps
    if not isinstance(steps, str | None):
        steps = to_integer("steps", steps, "an integer or the name of a field")
    return replace(
        sweep,
        name=to_string("name", sweep.name),
        space=_to_fields("space", sweep.space),
        maximize=_to_metrics("maximize", sweep.maximize),
        minimize=_to_metrics("minimize", sweep.minimize),
        defaults={} if sweep.defaults is None else _to_fields("defaults", sweep.defaults),
        starting_points=_to_starting_points("starting_points", sweep.starting_points),
        steps=steps,
        **normalize_options(sweep),
    )


def _check_trainable(trainable: Any) -> None:
    is_trainer_class = isinstance(trainable, type) and issubclass(trainable, Trainer)
    if is_trainer_class or not (isinstance(trainable, str | Trainer) or callable(trainable)):
        raise build_type_error("trainable", "a function, a name or a Trainer instance", trainable)


def _to_fields(argument: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise build_type_error(argument, "a dict of field names and values", value)
    for name in value:
        if not isinstance(name, str) or "\0" in name:
            raise build_type_error(argument, "strings as field names", name)
    return dict(value)


def _to_metrics(argument: str, value: Any) -> tuple[str, ...]:
    expected = "a metric's name or a list of names"
    if isinstance(value, str):
        return (value,) if value else ()
    names = to_tuple(argument, value, expected)
    # Trials are ranked by the first metric, and a set's order differs between runs.
    is_unordered = isinstance(value, set | frozenset) and len(names) > 1
    if is_unordered or not all(isinstance(name, str) for name in names):
        raise build_type_error(argument, expected, value)
    return names


def _to_starting_points(argument: str, value: Any) -> tuple[dict[str, Any], ...]:
    expected = "a list of dicts of field names and values"
    if isinstance(value, str):
        raise build_type_error(argument, expected, value)
    points = (value,) if isinstance(value, Mapping) else to_tuple(argument, value, expected)
    if not all(isinstance(point, Mapping) for point in points):
        raise build_type_error(argument, expected, value)
    return tuple(_to_fields(argument, point) for point in points)
