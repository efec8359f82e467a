"""Compares the levels of one factor across strata, such as methods across domains.

Intervals come from a stratified bootstrap: every resample keeps the size of each stratum. All
strata and levels share their seeds, so they share each resample of seeds. Percentile intervals are
too narrow with few seeds, so the bootstrap standard error is used with Student's t.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from analysis.schema import Objective, SweepSpec
from analysis.stats.axes import Array
from analysis.stats.confirmation import ROUNDING_TOLERANCE, TAIL_PROBABILITY, compute_std
from analysis.stats.outliers import find_difference_limit, find_extreme_scores
from analysis.stats.seed_variation import are_seeds_identical, is_constant
from analysis.tables import Interval, Table
from analysis.tidy import to_cell

RESAMPLE_COUNT = 2000
MAX_RESAMPLED_VALUES = 4_000_000  # in memory at once
MAX_LEVELS = 24  # a field with more levels gets no ablation in the report
DOMINANCE_RATIO = 10  # of an extreme paired difference to the largest ordinary one


class NoCompleteStratumError(ValueError):
    """No stratum has a complete trial for every level."""


@dataclass(frozen=True)
class Level:
    """The statistics of one value of the ablated factor, over all strata and seeds."""

    name: Any
    mean: Interval
    interquartile_mean: Interval
    # The next two compare with the baseline, and are None for the baseline itself.
    difference: Interval | None  # paired by stratum and seed
    improvement: Interval | None  # the probability of beating a baseline run of the same stratum
    extreme_run_count: int = 0
    # The difference with extreme pairs clipped. None unless those dominate `difference`.
    clipped_difference: Interval | None = None


@dataclass(frozen=True)
class Ablation:
    """A comparison of the levels of `factor` with its `baseline` level."""

    metric: str
    factor: str
    baseline: Any
    levels: list[Level]
    stratum_count: int  # counts only the strata in which every level is complete
    seed_count: int
    excluded_levels: list[Any]  # levels with no complete trial
    seed_independent: bool = False  # all seeds gave identical scores, so no interval has a width

    @property
    def has_clipped_differences(self) -> bool:
        return any(level.clipped_difference for level in self.levels)

    def table(self) -> Table:
        """Tabulate the ablation.

        Returns:
            A table with one row per level.
        """
        header = [self.factor, f"mean {self.metric}", "interquartile mean"]
        header += [f"difference from {self.baseline}", "probability of improvement"]
        rows: list[list[Any]] = [
            [level.name, level.mean, level.interquartile_mean, level.difference, level.improvement]
            for level in self.levels
        ]
        if self.has_clipped_differences:
            header += ["extreme runs", "difference with extreme pairs clipped"]
            for row, level in zip(rows, self.levels, strict=True):
                row += [level.extreme_run_count, level.clipped_difference or level.difference]
        return Table(header, rows)


def ablate(
    table: pd.DataFrame,
    metric: str,
    by: str,
    strata: str | Sequence[str] = (),
    baseline: Any = None,
    maximize: bool = True,
) -> Ablation:
    """Compare the levels of one field, using the complete search rows of a tidy table.

    Args:
        table: A DataFrame with the layout of `Results.table`.
        metric: The column to compare.
        by: The field whose levels are compared.
        strata: The other fields that vary between trials. Runs are paired within each stratum.
        baseline: The level that the others are compared with. None selects the first in sort order.
        maximize: Whether a higher `metric` is better.

    Returns:
        The statistics of each level, with 95% intervals.

    Raises:
        ValueError: Trials differ in a field that is missing from `strata`, no stratum is complete
            for every level, or `baseline` is not a complete level.
    """
    strata = [strata] if isinstance(strata, str) else list(strata)
    trial_groups = table[table["state"] == "complete"].groupby(["stage", by, *strata], sort=False)
    scores = [column.to_numpy(float) for _, column in trial_groups[metric] if column.notna().all()]
    seed_independent = are_seeds_identical(scores)
    return _compare_levels(table, metric, by, strata, baseline, maximize, seed_independent)


def _compare_levels(
    table: pd.DataFrame,
    metric: str,
    by: str,
    strata: list[str],
    baseline: Any,
    maximize: bool,
    seed_independent: bool,
) -> Ablation:
    table = table[table["stage"] == "search"]
    complete = table[table["state"] == "complete"]
    if complete.duplicated([by, *strata, "seed"]).any():
        raise ValueError(f"Trials differ in more than {[by, *strata]}: add that field to `strata`.")
    stratum = complete.groupby(strata, sort=False).ngroup() if strata else np.zeros(len(complete))
    codes, names = pd.factorize(complete[by], sort=True)
    index = pd.MultiIndex.from_arrays([stratum, complete["seed"], codes])
    # [stratum × seed, level]
    score_matrix = pd.Series(complete[metric].to_numpy(), index).unstack()
    # Keep only the strata in which every level is complete.
    score_matrix = score_matrix[score_matrix.notna().all(axis=1).groupby(level=0).transform("all")]
    if score_matrix.empty:
        raise NoCompleteStratumError(f"No stratum has a complete trial for every {by}.")
    names = names.tolist()
    baseline = names[0] if baseline is None else baseline
    if baseline not in names:
        raise ValueError(f"The baseline {baseline!r} is not among the complete levels {names}.")

    seed_count = score_matrix.index.get_level_values("seed").nunique()
    # Each level's scores are [stratum, seed].
    runs = {
        name: score_matrix[code].to_numpy(float).reshape(-1, seed_count)
        for code, name in enumerate(names)
    }
    sign = 1 if maximize else -1
    is_extreme = find_extreme_scores(sign * np.stack(list(runs.values())))  # [level, stratum, seed]
    levels = []
    for (name, scores), mask in zip(runs.items(), is_extreme, strict=True):
        baseline_scores = None if name == baseline else runs[baseline]
        level = _estimate_level(name, scores, baseline_scores, sign, bool(is_extreme.any()))
        level = replace(level, extreme_run_count=int(mask.sum()))
        levels.append(_remove_intervals(level) if seed_independent else level)
    excluded_levels = [name for name in table[by].unique().tolist() if name not in runs]
    return Ablation(
        metric,
        by,
        baseline,
        levels,
        len(score_matrix) // seed_count,
        seed_count,
        excluded_levels,
        seed_independent,
    )


def ablate_each_field(
    description: SweepSpec, objective: Objective, table: pd.DataFrame, seed_independent: bool
) -> Iterator[Ablation]:
    """Yield an ablation per field if all fields are lists of choices, so that trials pair up."""
    if not all(dimension.choices for dimension in description.dimensions):
        return
    complete = table[(table["stage"] == "search") & (table["state"] == "complete")]
    metric = description.get_column(objective.metric)
    for dimension in description.dimensions:
        name = dimension.name
        levels = set(complete[dimension.name])
        if 1 < len(levels) <= MAX_LEVELS:
            baseline_candidates = map(
                to_cell, [description.defaults.get(name, dimension.choices[0]), *dimension.choices]
            )
            baseline = next(level for level in baseline_candidates if level in levels)
            strata = [other for other in description.searched if other != name]
            with suppress(NoCompleteStratumError):
                maximize = objective.sign > 0
                yield _compare_levels(
                    table, metric, name, strata, baseline, maximize, seed_independent
                )


def _estimate_level(
    name: Any, scores: Array, baseline: Array | None, sign: int, has_extremes: bool
) -> Level:
    """`scores` and `baseline` are [stratum, seed]. `baseline` is None for the baseline level."""
    interquartile_mean = _bootstrap_interquartile_mean(scores)
    if has_extremes and (is_extreme := find_extreme_scores(sign * scores)).any():
        # A resample can hold more extreme scores than are trimmed, even if the sample does not.
        ordinary = scores[~is_extreme]
        clipped = _bootstrap_interquartile_mean(scores.clip(ordinary.min(), ordinary.max()))
        if math.isclose(clipped.estimate, interquartile_mean.estimate):
            interquartile_mean = clipped
    level = Level(name, _bootstrap_mean(scores), interquartile_mean, None, None)
    if baseline is None:
        return level
    differences = scores - baseline
    magnitude = float(np.median(np.abs(scores)))
    difference = _bootstrap_mean(differences, magnitude)
    clipped_difference = None
    if has_extremes and not (difference.has_width and difference.low * difference.high > 0):
        limit = find_difference_limit(differences, noise_scale=0)
        if np.abs(differences).max() / DOMINANCE_RATIO > limit:
            clipped_difference = _bootstrap_mean(differences.clip(-limit, limit), magnitude)
    improvement = _bootstrap_improvement(sign * scores, sign * baseline)
    return replace(
        level, difference=difference, improvement=improvement, clipped_difference=clipped_difference
    )


def _remove_intervals(level: Level) -> Level:
    points: dict[str, Any] = {
        name: Interval(*[value.estimate] * 3)
        for name, value in vars(level).items()
        if isinstance(value, Interval)
    }
    return replace(level, **points)


def _bootstrap_mean(values: Array, magnitude: float = 0) -> Interval:
    """Estimate the mean of [stratum, seed] `values`. For differences, pass the scores' size."""
    by_seed = values.mean(axis=0)
    mean = float(by_seed.mean())
    if len(by_seed) > 1 and is_constant(by_seed, max(magnitude, abs(mean)), 0):
        return Interval(mean, mean, mean)
    return _bootstrap_interval(
        lambda seed_indices: by_seed[seed_indices].mean(axis=-1), len(by_seed), 1
    )


def _bootstrap_interquartile_mean(values: Array) -> Interval:
    def compute_statistic(seed_indices: Any) -> Array:
        pooled = values.T[seed_indices].reshape(*seed_indices.shape[:-1], -1)
        return np.asarray(stats.trim_mean(pooled, 0.25, axis=-1))

    return _bootstrap_interval(compute_statistic, values.shape[1], len(values))


def _bootstrap_improvement(values: Array, baseline: Array) -> Interval:
    """Estimate the probability that a run beats a baseline run. Both are [stratum, seed]."""
    seed_count = values.shape[1]
    wins = sum((np.sign(a[:, None] - b) + 1) / 2 for a, b in zip(values, baseline, strict=True))
    wins = np.asarray(wins) / len(values)  # [seed, baseline's seed]; a tie counts as half

    def compute_statistic(seed_indices: Any) -> Array:
        return np.asarray(
            wins[seed_indices[..., :, None], seed_indices[..., None, :]].mean(axis=(-2, -1))
        )

    probability, error = _bootstrap_standard_error(compute_statistic, seed_count, seed_count)
    if math.isnan(error):
        return Interval(probability, error, error)
    # Wilson's interval stays within [0, 1], and is not empty when every run wins.
    variance = probability * (1 - probability)
    if variance > 0 and error <= ROUNDING_TOLERANCE:
        return Interval(probability, probability, probability)
    ratio = stats.norm.isf(TAIL_PROBABILITY) ** 2 * (
        error**2 / variance if variance > 0 else 1 / seed_count
    )
    center = (probability + ratio / 2) / (1 + ratio)
    half_width = math.sqrt(ratio * variance + ratio**2 / 4) / (1 + ratio)
    return Interval(
        probability, max(0.0, float(center - half_width)), min(1.0, float(center + half_width))
    )


def _bootstrap_interval(
    statistic: Callable[[Any], Array], seed_count: int, values_per_seed: int
) -> Interval:
    estimate, error = _bootstrap_standard_error(statistic, seed_count, values_per_seed)
    if error <= ROUNDING_TOLERANCE * abs(estimate):
        return Interval(estimate, estimate, estimate)
    half_width = float(stats.t.isf(TAIL_PROBABILITY, seed_count - 1)) * error
    return Interval(estimate, estimate - half_width, estimate + half_width)


def _bootstrap_standard_error(
    statistic: Callable[[Any], Array], seed_count: int, values_per_seed: int
) -> tuple[float, float]:
    """Return the estimate and its standard error. `statistic` takes [..., seed] indices."""
    all_seed_indices = np.arange(seed_count)
    estimate = float(statistic(all_seed_indices))
    if seed_count < 2:
        return estimate, math.nan
    with np.errstate(over="ignore", invalid="ignore"):  # in SciPy's standard error, which is unused
        resampled = stats.bootstrap(
            (all_seed_indices,),
            lambda seed_indices, axis: statistic(seed_indices),
            n_resamples=RESAMPLE_COUNT,
            batch=max(1, MAX_RESAMPLED_VALUES // (seed_count * values_per_seed)),
            vectorized=True,
            method="percentile",
            rng=0,
        ).bootstrap_distribution
    return estimate, compute_std(resampled) * math.sqrt(seed_count / (seed_count - 1))
