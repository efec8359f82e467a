"""Response surfaces: BGWM's selectivity at each node of a grid, on several seeds.

`python -m benchmarks.surfaces` retrains the CSV files in this directory.
"""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ray import tune
from scipy.interpolate import RegularGridInterpolator

from sweeps import alpha_beta, bgwm_joint

SEEDS = range(5)


@dataclass(frozen=True)
class Surface:
    name: str
    space: Mapping[str, Any]  # Every searched field is on a log scale.
    node_counts: Mapping[str, int]  # by searched field

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(f"{self.name}.csv")

    def compute_axis(self, name: str) -> list[float]:
        domain = self.space[name]
        node_count = self.node_counts[name]
        if isinstance(domain, tune.search.sample.Integer):  # The upper bound is exclusive.
            values = np.geomspace(domain.lower, domain.upper - 1, node_count)
            return [round(value) for value in values]
        return np.geomspace(domain.lower, domain.upper, node_count).tolist()

    def list_points(self) -> list[dict[str, float]]:
        grid = itertools.product(*map(self.compute_axis, self.node_counts))
        return [dict(zip(self.node_counts, values, strict=True)) for values in grid]

    def interpolate_score(self, point: Mapping[str, float], seeds: Iterable[int] = SEEDS) -> float:
        """Return the mean score over `seeds`. Linear interpolation favours no sampler's model."""
        seed_scores = self._interpolator(np.log([point[name] for name in self.node_counts]))[0]
        return float(seed_scores[list(seeds)].mean())

    @cached_property
    def scores(self) -> np.ndarray:
        """The selectivities, with one axis per searched field and a last axis for the seed."""
        scores = pd.read_csv(self.path).filter(like="seed_").to_numpy()
        return scores.reshape(*self.node_counts.values(), len(SEEDS))

    @cached_property
    def _interpolator(self) -> RegularGridInterpolator:
        axes = [np.log(self.compute_axis(name)) for name in self.node_counts]
        return RegularGridInterpolator(axes, self.scores, bounds_error=False, fill_value=None)


_HELD_OUT_SPACE = {
    "domain": "linear",
    "method": "bgwm_plus",
    "beta": tune.loguniform(1e-3, 1e1),
    "forward_weight": tune.loguniform(1e-2, 1e1),
    "inverse_weight": tune.loguniform(3e-2, 3e1),
    "learning_rate": tune.loguniform(1e-3, 1e-1),
}
SURFACES = {
    surface.name: surface
    for surface in [
        Surface("alpha_beta", alpha_beta.sweep.space, {"alpha": 16, "beta": 16}),
        Surface(
            "joint",
            bgwm_joint.sweep.space,
            {"latent_size": 4, "alpha": 6, "beta": 6, "learning_rate": 5},
        ),
        # A different model and domain, which was not used to choose or tune any sampler.
        Surface(
            "held_out",
            _HELD_OUT_SPACE,
            {"beta": 6, "forward_weight": 4, "inverse_weight": 4, "learning_rate": 5},
        ),
    ]
}
