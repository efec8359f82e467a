"""Detects outliers in custom data. A single outlier can dominate a column's mean and variance.

Sentinels, which stand for missing or infinite values, are reported. Other isolated outliers may be
real measurements, so they are dropped or clipped.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.bgwm.trajectories import Array

# Magnitudes of the usual missing-value codes, and the limits of float16 and the integer types.
SENTINEL_CODES = np.array(
    [10**digits - 1 for digits in range(3, 11)]
    + [2**bits - offset for bits in (15, 31) for offset in (0, 1)]
    + [2**16 - 1, 2**32 - 1, 65504],
    dtype=float,
)
# Each ratio compares a value's distance from the median with that of all closer values.
CODE_RATIO = 10
SENTINEL_RATIO = 1e3
REWARD_SENTINEL_RATIO = 1e6  # a goal reward can be far larger than the shaping rewards
# In a column that is otherwise constant, such as a sparse reward, smaller values are plausible.
MIN_SPARSE_SENTINEL = 1e15
MAX_CODE_FRACTION = 0.1
MIN_REWARD_SENTINEL = 9999  # 999 is a common hand-written bonus or penalty

MAX_OUTLIER_FRACTION = 0.001  # of the rows of observations or actions
CLIP_RATIO = 5  # relative to the range of the other rows
MIN_OUTLIER_Z_SCORE = 5  # only to skip ordinary columns quickly


def find_sentinels(table: NDArray[Any], is_reward: bool = False) -> NDArray[np.bool_]:
    """Return the [row, column] mask of sentinels in a [row, column] table of finite numbers."""
    mask = np.zeros(table.shape, dtype=bool)
    ratio = REWARD_SENTINEL_RATIO if is_reward else SENTINEL_RATIO
    min_magnitude = MIN_REWARD_SENTINEL if is_reward else SENTINEL_CODES.min()
    magnitudes = np.maximum(-table.min(0).astype(float), table.max(0).astype(float))
    for index in np.flatnonzero(magnitudes >= min_magnitude):
        mask[:, index] = _find_column_sentinels(table[:, index].astype(float), ratio)
    return mask


def _find_column_sentinels(column: Array, ratio: float) -> NDArray[np.bool_]:
    # The values are halved, so that the distance between the limits of float64 is finite.
    distances = np.abs(column / 2 - np.quantile(column / 2, 0.5, method="lower"))
    ordered = np.sort(distances)[len(column) // 2 :]
    below, above = ordered[:-1], ordered[1:]
    is_gap = above / ratio > np.maximum(below, 0.5)
    is_gap &= (below > 0) | (above >= MIN_SPARSE_SENTINEL / 2)
    mask = distances >= above[is_gap].min(initial=np.inf)

    is_code = np.isin(np.abs(column), SENTINEL_CODES)
    if is_code.sum() <= max(1, MAX_CODE_FRACTION * len(column)):
        mask |= is_code & (distances / CODE_RATIO > distances[~is_code & ~mask].max(initial=0))
    return np.asarray(mask)


def find_outlier_rows(table: NDArray[Any]) -> NDArray[np.bool_]:
    """Return the [row] mask of isolated outliers in a [row, column] table."""
    lower, upper = compute_clip_bounds(table)
    return np.asarray(((table < lower) | (table > upper)).any(axis=1))


def compute_clip_bounds(table: NDArray[Any], is_reward: bool = False) -> tuple[Array, Array]:
    """Return [column] lower and upper bounds for a [row, column] table.

    A bound is infinite unless very few rows lie CLIP_RATIO times the range of
    the others beyond that range. It is then the end of that range.
    """
    # One transition has two frames. A large reward that recurs is part of the task.
    max_outlier_count = 1 if is_reward else max(2, int(MAX_OUTLIER_FRACTION * len(table)))
    table = table.astype(float, copy=False)
    lower, upper = np.full((2, table.shape[1]), [[-np.inf], [np.inf]])
    if len(table) <= 2 * max_outlier_count:
        return lower, upper
    mean = table.mean(0)
    largest_distance = np.maximum(table.max(0) - mean, mean - table.min(0))
    for index in np.flatnonzero(largest_distance > MIN_OUTLIER_Z_SCORE * table.std(0)):
        ordered = np.sort(table[:, index])
        low, high = ordered[max_outlier_count], ordered[-1 - max_outlier_count]
        if low == high:  # a one-hot column or a sparse reward
            continue
        margin = CLIP_RATIO * (high - low)
        inliers = ordered[(ordered >= low - margin) & (ordered <= high + margin)]
        low, high = inliers[0], inliers[-1]
        if ordered[0] < low - CLIP_RATIO * (high - low):
            lower[index] = low
        if ordered[-1] > high + CLIP_RATIO * (high - low):
            upper[index] = high
    return lower, upper
