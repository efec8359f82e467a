"""Extreme runs that no field accounts for. A smooth model cannot fit them, even as ranks."""

from collections.abc import Sequence

import numpy as np

from analysis.stats.axes import Array, Axis
from analysis.stats.outliers import Mask, find_extreme_scores

MAX_SPORADIC_FRACTION = 0.1  # of the runs
SIGNIFICANCE_LEVEL = 0.05


def find_sporadic_runs(
    signed_scores: Array, weights: Array, axes: Sequence[Axis], points: Array
) -> Mask:
    """Return the [trial, seed] mask of extreme runs, if they are few and scattered over the space.

    `weights` is [trial] and `points` is [trial, axis].
    """
    run_weights = np.broadcast_to(weights[:, None], signed_scores.shape)
    mask = find_extreme_scores(signed_scores, run_weights)
    # A trial that is extremely good on all seeds is the search's result.
    mask[(mask & (signed_scores > np.median(signed_scores))).all(axis=1)] = False
    affected = mask.any(axis=1)
    if not affected.any():
        return mask
    if find_extreme_scores(signed_scores[~mask], run_weights[~mask]).any():
        return np.zeros_like(mask)  # they are only the end of a heavy tail
    if affected.sum() == 1:
        return mask
    p_value = len(axes) * min(
        _compute_cluster_p_value(axis, coordinates, affected)
        for axis, coordinates in zip(axes, points.T, strict=True)
    )
    return mask & bool(mask.mean() <= MAX_SPORADIC_FRACTION and p_value > SIGNIFICANCE_LEVEL)


def _compute_cluster_p_value(axis: Axis, coordinates: Array, affected: Mask) -> float:
    """Bound the probability that random trials lie as near one end, or share as few choices."""
    selected = coordinates[affected]
    affected_count = int(affected.sum())
    if not axis.is_ordered:
        return float(
            np.isin(coordinates, selected).mean() ** (affected_count - len(np.unique(selected)))
        )
    fraction = min((coordinates >= selected.min()).mean(), (coordinates <= selected.max()).mean())
    return float(2 * fraction**affected_count)


def impute_runs(scores: Array, missing: Mask) -> Array:
    """Replace the `missing` [trial, seed] scores by their trial's mean plus their seed's offset.

    Each trial needs one score that is not missing.
    """
    observed = np.ma.array(scores, mask=missing)
    trial_means = observed.mean(axis=1, keepdims=True)
    seed_offsets = (observed - trial_means).mean(axis=0).filled(0)
    trial_means = (observed - seed_offsets).mean(axis=1, keepdims=True)
    return np.where(missing, trial_means.filled(0) + seed_offsets, scores)
