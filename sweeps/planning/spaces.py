"""Creating validated Dimensions from Tune domains, choices and ranges."""

import itertools
import json
import math
import reprlib
import sys
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, Literal

import numpy as np
from ray.tune.search import sample

from analysis.schema import Dimension, format_value
from analysis.tidy import to_cell
from trainables.errors import BadInput

MAX_CHOICES = 1000
MAX_CHOICE_LENGTH = 6000  # MLflow truncates longer parameter values.
MAX_LISTED_VALUES = 100 * MAX_CHOICES  # The limit before duplicates are removed.


def is_searched(value: Any) -> bool:
    is_grid = isinstance(value, Mapping) and "grid_search" in value
    return is_grid or isinstance(value, sample.Domain)


def get_boundary_values(dimension: Dimension) -> tuple[Any, ...]:
    """Return every choice, or both bounds of a range."""
    low, high = dimension.low, dimension.high
    return dimension.choices or (dimension.restore_value(low), dimension.restore_value(high))


def to_builtin(value: Any) -> Any:
    """Convert a NumPy scalar to the corresponding Python type."""
    return value.item() if isinstance(value, np.generic) else value


def convert_tune_domain(name: str, domain: Any) -> Dimension:
    if isinstance(domain, Mapping):
        return create_choice_dimension(name, _list_grid_values(name, domain), "grid")
    if isinstance(domain, sample.Categorical):
        return create_choice_dimension(name, domain.categories, "choice")

    sampler = domain.get_sampler()
    step = None
    if isinstance(sampler, sample.Quantized):
        step = sampler.q
        sampler = sampler.sampler
    log = isinstance(sampler, sample.LogUniform)
    is_numeric = isinstance(domain, sample.Float | sample.Integer)
    if not is_numeric or isinstance(sampler, sample.Normal) or (log and step):
        raise BadInput(
            f"{name} has a domain that cannot be searched. Use Tune's uniform, loguniform, "
            "quniform, randint, lograndint, qrandint, choice or grid_search."
        )
    assert isinstance(domain, sample.Float | sample.Integer)
    _check_bounds(name, domain.lower, domain.upper)
    if step is not None and not (_is_finite(step) and step > 0):
        raise BadInput(f"{name} needs a step above 0, not {step!r}.")
    if isinstance(domain, sample.Float):
        return create_range_dimension(name, "float", domain.lower, domain.upper, log, step)
    if step in (None, 1):  # Tune excludes the upper bound only in this case.
        return create_range_dimension(name, "int", domain.lower, domain.upper - 1, log, 1)
    low = math.ceil(domain.lower / step) * step
    high = domain.upper // step * step
    return create_range_dimension(name, "int", low, high, log, step)


def _list_grid_values(name: str, grid: Mapping[str, Any]) -> list[Any]:
    try:
        values = list(itertools.islice(grid["grid_search"], MAX_LISTED_VALUES + 1))
    except TypeError:
        values = None
    if values is None or len(values) > MAX_LISTED_VALUES or len(grid) > 1:
        raise BadInput(
            f"{name} in `space` takes grid_search of a list of at most {MAX_CHOICES} values, "
            f"not {reprlib.repr(grid)}."
        )
    return values


def create_choice_dimension(
    name: str, values: Iterable[Any], kind: Literal["choice", "grid"]
) -> Dimension:
    storable_values = [to_storable(name, value) for value in values]
    distinct_values: dict[Any, Any] = {}
    for value in storable_values:
        first = distinct_values.setdefault(to_cell(value), value)
        if first != value or isinstance(first, bool) != isinstance(value, bool):
            raise BadInput(
                f"{name} has values that are indistinguishable: {first!r} and {value!r}."
            )
    labels = {format_value(value) for value in distinct_values.values()}
    if not labels:
        raise BadInput(f"{name} has no values to search.")
    if len(labels) < len(distinct_values):
        raise BadInput(f"{name} has values that are indistinguishable: {storable_values!r:.200}.")
    if len(labels) > MAX_CHOICES or max(map(len, labels)) > MAX_CHOICE_LENGTH:
        raise BadInput(
            f"{name} may list at most {MAX_CHOICES} values, "
            f"each of at most {MAX_CHOICE_LENGTH} characters."
        )
    return Dimension(name=name, kind=kind, choices=tuple(distinct_values.values()))


def to_storable(name: str, value: Any) -> Any:
    """Return `value` in a JSON-serializable form, or raise BadInput that names the field."""
    value = to_builtin(value)
    try:
        if _contains_search(value):
            raise BadInput(
                f"{name} nests a search space. Give each searched field its own name in `space`."
            )
        json.dumps(value)
    except TypeError, RecursionError:
        raise BadInput(
            f"{name} holds {value!r:.60}, which cannot be recorded. Use numbers, strings, or lists "
            "and dicts of them, and build objects from those inside the trainable."
        ) from None
    return value


def _contains_search(value: Any) -> bool:
    if isinstance(value, Mapping):
        return is_searched(value) or any(map(_contains_search, value.values()))
    if isinstance(value, list | tuple):
        return any(map(_contains_search, value))
    return is_searched(value)


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and abs(to_builtin(value)) <= sys.float_info.max


def _check_bounds(name: str, low: Any, high: Any) -> None:
    if not (_is_finite(low) and _is_finite(high) and low <= high):
        bounds = f"{reprlib.repr(low)} and {reprlib.repr(high)}"
        raise BadInput(f"{name} needs finite bounds, the lower first, not {bounds}.")


def create_range_dimension(
    name: str, kind: Literal["float", "int"], low: float, high: float, log: bool, step: float | None
) -> Dimension:
    _check_bounds(name, low, high)
    if log and low <= 0:
        raise BadInput(
            f"{name} is on a log scale, so its lower bound must be above 0, not {low:g}."
        )
    if kind == "int" and (low % 1 or high % 1):
        raise BadInput(f"{name} is an integer range, but its bounds are {low:g} and {high:g}.")
    if low == high:
        return create_choice_dimension(name, [low], "choice")
    return Dimension(name=name, kind=kind, low=low, high=high, log=log, step=step)
