"""Converting dimensions and their values to Optuna's distributions and parameters."""

from typing import Any

from optuna import distributions
from optuna.storages import BaseStorage

from analysis.schema import Dimension, format_value


def build_distribution(dimension: Dimension) -> distributions.BaseDistribution:
    if dimension.choices:
        return distributions.CategoricalDistribution(list(map(format_value, dimension.choices)))
    low, high, log, step = dimension.low, dimension.high, dimension.log, dimension.step
    if dimension.kind == "int":
        return distributions.IntDistribution(int(low), int(high), log, int(step or 1))
    return distributions.FloatDistribution(low, high, log, step)


def set_param(storage: BaseStorage, trial_id: int, dimension: Dimension, value: Any) -> None:
    distribution = build_distribution(dimension)
    external_value = format_value(value) if dimension.choices else value
    internal_value = distribution.to_internal_repr(external_value)
    storage.set_trial_param(trial_id, dimension.name, internal_value, distribution)
