"""Looks up the per-seed measurements of the paper's sweeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from analysis.results import Results
from analysis.schema import TrialRecord
from analysis.stats.axes import Array


class Runs:
    """Sweeps that share their seeds. A trial is identified by its searched fields' values."""

    def __init__(self, *sweeps: Results) -> None:
        self._sweeps = sweeps

    def get_levels(self, field: str) -> Sequence[Any]:
        dimensions = (d for results in self._sweeps for d in results.description.dimensions)
        return list(
            dict.fromkeys(choice for d in dimensions if d.name == field for choice in d.choices)
        )

    def get_values(self, metric: str, **params: Any) -> Array:
        """Return the [seed] values of `metric` in the trial with `params`."""
        _, record = self._find_trial(params)
        return np.array([record.seeds[seed][metric] for seed in sorted(record.seeds)])

    def get_curves(self, name: str, **params: Any) -> tuple[list[int], Array]:
        """Return the steps and the [seed, step] values of a curve in the trial with `params`."""
        results, record = self._find_trial(params)
        by_seed = [curves[name] for curves in results.details(record.trial).curves]
        return list(by_seed[0]), np.array([list(curve.values()) for curve in by_seed])

    def _find_trial(self, params: dict[str, Any]) -> tuple[Results, TrialRecord]:
        return next(
            (results, record)
            for results in self._sweeps
            for record in results.search
            if record.params == params
        )


@dataclass(frozen=True)
class Experiments:
    methods: Runs  # by method and domain
    transfer: Runs  # by method and transfer_to
    latent_size: Runs  # on the linear domain
    alpha: Runs  # on the grid domain
    beta: Runs  # on the grid domain
