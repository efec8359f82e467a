"""The scale on which scores are modelled and plotted: linear, or ranks if some are extreme."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from analysis.schema import Objective, TrialRecord
from analysis.stats.axes import Array, Axis
from analysis.stats.outliers import find_extreme_scores

PROBE_COUNT = 512
UNIFORM_WEIGHT_FRACTION = 0.1  # so that no trial has a weight of 0
# Ranks alone would hide that a few scores are far from all others, so those get this extra offset.
OUTLIER_OFFSET = 0.5
MAX_OFFSET_FRACTION = 0.15  # a larger group stands out by its ranks


@dataclass(frozen=True)
class RankScale:
    """An increasing piecewise linear map from scores to their weighted ranks."""

    scores: Array  # [distinct score], ascending
    ranks: Array  # [distinct score]


@dataclass(frozen=True)
class ScoreScale:
    rank_scale: RankScale | None = None  # None leaves scores unchanged

    @property
    def is_ranked(self) -> bool:
        return self.rank_scale is not None

    def transform_scores(self, scores: Any) -> Array:
        values = np.asarray(scores, dtype=float)
        if self.rank_scale is None:
            return values
        return np.asarray(np.interp(values, self.rank_scale.scores, self.rank_scale.ranks))

    def restore_scores(self, values: Array) -> Array:
        if self.rank_scale is None:
            return values
        return np.asarray(np.interp(values, self.rank_scale.ranks, self.rank_scale.scores))


def fit_record_scale(
    records: Sequence[TrialRecord], objective: Objective, axes: Sequence[Axis]
) -> ScoreScale:
    """Return the scale for the finite scores of `records`, which may include pruned trials."""
    runs = [
        (index, score)
        for index, record in enumerate(records)
        for run in record.seeds.values()
        if np.isfinite(score := run.get(objective.metric, np.nan))
    ]
    if not runs:
        return ScoreScale()
    indices, scores = (np.array(column) for column in zip(*runs, strict=True))  # each [run]
    weights = compute_volume_weights(compute_unit_points(records, axes)) if axes else None
    return fit_score_scale(
        scores.astype(float), objective.sign, None if weights is None else weights[indices]
    )


def fit_score_scale(scores: Array, sign: int, weights: Array | None = None) -> ScoreScale:
    """Return the scale for [run] `scores`, of which higher is better if `sign` is 1."""
    weights = np.ones(len(scores)) if weights is None else weights
    is_extreme = find_extreme_scores(sign * scores, weights)
    if not is_extreme.any():
        return ScoreScale()

    distinct, fractions, ranks = _compute_ranks(scores, weights)
    ordinary = scores[~is_extreme]
    for side, beyond in (-1, distinct < ordinary.min()), (1, distinct > ordinary.max()):
        if fractions[beyond].sum() <= MAX_OFFSET_FRACTION:
            ranks[beyond] += side * OUTLIER_OFFSET
    return ScoreScale(RankScale(distinct, ranks))


def build_rank_scale(scores: Array) -> ScoreScale:
    """Return the scale of the plain ranks of [run] `scores`."""
    distinct, _, ranks = _compute_ranks(scores, np.ones(len(scores)))
    return ScoreScale(RankScale(distinct, ranks))


def _compute_ranks(scores: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the distinct scores, each one's fraction of the weight, and its rank from 0 to 1."""
    distinct, positions = np.unique(scores, return_inverse=True)
    fractions = np.bincount(positions, weights) / weights.sum()
    return distinct, fractions, fractions.cumsum() - fractions / 2


def compute_unit_points(records: Sequence[TrialRecord], axes: Sequence[Axis]) -> Array:
    """Return the [trial, axis] unit coordinates of `records`."""
    return np.column_stack(
        [axis.to_unit(axis.get_positions(r.params[axis.name] for r in records)) for axis in axes]
    )


def compute_volume_weights(points: Array) -> Array:
    """Return [trial] weights: mostly the fraction of the space that is nearest to each point.

    Without them, an adaptive sampler's cluster at the optimum would make the rest look extreme.
    """
    probes = qmc.Sobol(points.shape[1], rng=0).random(PROBE_COUNT)
    # In chunks, which bounds the memory for 100,000 trials.
    nearest = np.concatenate([cdist(chunk, points).argmin(1) for chunk in np.split(probes, 16)])
    volumes = np.bincount(nearest, minlength=len(points)) / PROBE_COUNT
    return (1 - UNIFORM_WEIGHT_FRACTION) * volumes + UNIFORM_WEIGHT_FRACTION / len(points)
