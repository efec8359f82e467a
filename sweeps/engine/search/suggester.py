"""Suggesting a trial's parameters: the defaults, the starting points, then the grid and sampler."""

import itertools
import math
import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial
from scipy.stats import qmc

from analysis.schema import Dimension, SweepSpec, format_value
from analysis.stats.axes import Array, Axis
from sweeps.engine.options import MAX_TRIALS
from sweeps.engine.search.samplers import SAMPLERS
from sweeps.engine.storage.distributions import build_distribution, set_param

# Adaptive samplers soon concentrate on one region, which leaves no data for analysing the others.
# So some trials follow a Sobol design: the first few, every third up to 300, then every tenth.
INITIAL_SOBOL_TRIAL_COUNT = 12
_SOBOL_TRIAL_NUMBERS = (
    *range(INITIAL_SOBOL_TRIAL_COUNT),
    *range(INITIAL_SOBOL_TRIAL_COUNT, 300, 3),
    *range(300, MAX_TRIALS, 10),
)
SOBOL_INDEX_BY_TRIAL = {number: index for index, number in enumerate(_SOBOL_TRIAL_NUMBERS)}
MAX_RESAMPLE_COUNT = 1000

Point = dict[str, Any]


class ParameterSuggester:
    """Suggests each point at most once. Creating it replaces the sampler of `study`.

    Attributes:
        has_grid: Whether some dimension is a grid, or every dimension is a list of choices.
    """

    def __init__(
        self,
        study: optuna.Study,
        storage: BaseStorage,
        description: SweepSpec,
        sampler_name: str,
        starting_points: Sequence[Point] = (),
        seed: int = 0,
    ) -> None:
        dimensions = description.dimensions
        self._study = study
        self._storage = storage
        self._seed = seed
        self._dimensions = {dimension.name: dimension for dimension in dimensions}
        self._distributions = {name: build_distribution(d) for name, d in self._dimensions.items()}
        self._axes = [Axis(dimension) for dimension in dimensions]
        self._space_size = math.prod(dimension.size for dimension in dimensions)

        sampler_spec = SAMPLERS[sampler_name]
        existing_trials = study.get_trials(deepcopy=False)
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            # With the same seed, a resumed sampler would repeat its first points.
            study.sampler = sampler_spec.factory(seed * MAX_TRIALS + len(existing_trials))

        baseline = description.baseline
        is_in_space = baseline and all(d.contains_value(baseline[d.name]) for d in dimensions)
        self._baseline = baseline if is_in_space else None

        grid_dimensions = sampler_spec.select_grid_dimensions(dimensions)
        self._grid = _build_shuffled_grid(grid_dimensions, first_point=self._baseline)
        self.has_grid = bool(grid_dimensions) or all(d.choices for d in dimensions)
        self._has_sampled_dimensions = len(grid_dimensions) < len(dimensions)
        self._is_adaptive = self._has_sampled_dimensions and sampler_spec.is_adaptive

        self._pending_starting_points = list(starting_points)
        self._tried_keys: set[tuple[str, ...]] = set()
        for trial in existing_trials:
            if len(trial.params) == len(dimensions):
                self._mark_tried(self._restore_values(trial.params))

    def is_adaptive_within(self, trial_count: int) -> bool:
        """Return whether results can affect the points of a search with `trial_count` trials."""
        return self._is_adaptive and INITIAL_SOBOL_TRIAL_COUNT < trial_count < self._space_size

    def suggest_params(self, trial_id: int) -> Point:
        """Return the trial's parameters, after suggesting and storing any that it lacks.

        A resumed trial has all of them, or only some if a crash interrupted their storage.
        """
        trial = self._storage.get_trial(trial_id)
        stored_params = self._restore_values(trial.params)
        if len(stored_params) == len(self._dimensions):
            return stored_params

        assigned_params = self._grid[trial.number % len(self._grid)]
        if trial.number == 0 and self._baseline:
            point = self._baseline
        else:
            if self._pending_starting_points:
                assigned_params = assigned_params | self._pending_starting_points[0]
            point = self._sample_point(trial) | assigned_params
        point = self._replace_duplicate(
            point | stored_params, trial.number, assigned_params, stored_params
        )

        self._mark_tried(point)
        for name, dimension in self._dimensions.items():
            if name not in stored_params:
                set_param(self._storage, trial_id, dimension, point[name])
        return self._restore_values(point)

    def _sample_point(self, trial: FrozenTrial) -> Point:
        if not self._has_sampled_dimensions:
            return {}
        if self._is_adaptive and trial.number in SOBOL_INDEX_BY_TRIAL:
            return self._map_from_unit_cube(self._sobol_design[SOBOL_INDEX_BY_TRIAL[trial.number]])
        # Trial.suggest_* would store each value before the point is checked for being a duplicate.
        study, sampler = self._study, self._study.sampler
        search_space = sampler.infer_relative_search_space(study, trial)
        values = sampler.sample_relative(study, trial, search_space)
        for name, distribution in self._distributions.items():
            if name not in values:
                values[name] = sampler.sample_independent(study, trial, name, distribution)
        return self._restore_values(values)

    @cached_property
    def _sobol_design(self) -> Array:
        """Points in the unit cube, with shape [Sobol index, dimension]."""
        sobol = qmc.Sobol(len(self._dimensions), rng=self._seed)
        return np.asarray(sobol.random_base2(math.ceil(math.log2(len(SOBOL_INDEX_BY_TRIAL)))))

    def _replace_duplicate(
        self, point: Point, trial_number: int, assigned_params: Point, stored_params: Point
    ) -> Point:
        """Return `point`, or a random untried point if it has been tried.

        All trials use the same seeds, so a duplicate would only repeat a result.
        """
        rng = np.random.default_rng(trial_number)
        # Keep the assigned values if possible, or else only the stored ones. Those are kept for a
        # limited number of draws, because all points that contain them may have been tried.
        fixed_params_by_draw = itertools.chain(
            itertools.repeat(assigned_params | stored_params, MAX_RESAMPLE_COUNT),
            itertools.repeat(stored_params, MAX_RESAMPLE_COUNT)
            if stored_params
            else itertools.repeat({}),
        )
        is_exhausted = len(self._tried_keys) >= self._space_size
        for fixed_params in fixed_params_by_draw:
            if is_exhausted or self._get_key(point) not in self._tried_keys:
                break
            point = self._map_from_unit_cube(rng.random(len(self._dimensions))) | fixed_params
        return point

    def _mark_tried(self, point: Point) -> None:
        self._tried_keys.add(self._get_key(point))
        # A starting point may be partial. It has been tried if `point` has all of its values.
        self._pending_starting_points = [
            starting_point
            for starting_point in self._pending_starting_points
            if starting_point | point != point | starting_point
        ]

    def _map_from_unit_cube(self, coordinates: Iterable[float]) -> Point:
        return {
            axis.name: axis.get_value_at(coordinate)
            for axis, coordinate in zip(self._axes, coordinates, strict=True)
        }

    def _restore_values(self, params: Point) -> Point:
        """Convert Optuna's values to the user's, in the order of the dimensions."""
        return {
            name: dimension.restore_value(params[name])
            for name, dimension in self._dimensions.items()
            if name in params
        }

    def _get_key(self, point: Point) -> tuple[str, ...]:
        return tuple(map(format_value, self._restore_values(point).values()))


def _build_shuffled_grid(dimensions: list[Dimension], first_point: Point | None) -> list[Point]:
    """Return the grid in random order, so that an interrupted sweep covers it evenly."""
    names = [dimension.name for dimension in dimensions]
    values = [
        [dimension.get_value_at(index) for index in range(int(dimension.size))]
        for dimension in dimensions
    ]
    grid = [dict(zip(names, point, strict=True)) for point in itertools.product(*values)]
    grid = [grid[index] for index in np.random.default_rng(0).permutation(len(grid))]
    if first_point:
        grid.sort(key=lambda point: any(point[name] != first_point[name] for name in names))
    return grid
