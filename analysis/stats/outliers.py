"""Detecting extreme scores, such as exploded losses, which dominate every mean and variance."""

import numpy as np
from numpy.typing import NDArray

from analysis.stats.axes import Array

Mask = NDArray[np.bool_]

MIN_DISTINCT_SCORES = 4
SMALL_SAMPLE_SIZE = 20  # at which the thresholds are doubled, because quantiles are imprecise
ISOLATED_RATIO = 3  # to the range between the 10th and 90th percentiles
MAX_ISOLATED_FRACTION = 0.15
# An explosion is far from the other scores and also of a larger order of magnitude, which
# excludes the collapse of a bounded score such as an accuracy.
MAGNITUDE_RATIO = 10
# (fraction of the scores that is taken as ordinary, ratio to their range) on the worse side.
EXPLOSION_RULES = (0.5, 30), (0.25, 1000)
BETTER_SIDE_RATIO = 100  # a rare success is the effect that a search looks for
DIFFERENCE_RATIO = 5  # to the median magnitude of paired differences


def find_extreme_scores(signed_scores: Array, weights: Array | None = None) -> Mask:
    """Return the mask of extreme scores. Higher is better, and `weights` has the same shape."""
    distinct, cumulative = _get_distribution(signed_scores, weights)
    if len(distinct) < MIN_DISTINCT_SCORES:
        return np.zeros(signed_scores.shape, dtype=bool)
    threshold_factor = 1 + SMALL_SAMPLE_SIZE / len(distinct)

    def get_quantile(fraction: float) -> float:
        # Never the minimum or maximum, which may be the outlier.
        return float(distinct[np.searchsorted(cumulative, fraction).clip(1, len(distinct) - 2)])

    def find_explosions(edge: float, far_edge: float, ratio: float) -> Mask:
        """Scores beyond `edge`, where the ordinary ones lie between it and `far_edge`."""
        distances = (signed_scores - edge) * np.sign(edge - far_edge)
        is_large = np.abs(signed_scores) / MAGNITUDE_RATIO > max(abs(edge), abs(far_edge))
        return np.asarray(is_large & (distances > ratio * threshold_factor * abs(edge - far_edge)))

    low, median, high = map(get_quantile, (0.1, 0.5, 0.9))
    mask = find_explosions(median, low, BETTER_SIDE_RATIO)
    is_isolated = signed_scores < low - ISOLATED_RATIO * threshold_factor * (high - low)
    # Many equal scores, such as an accuracy at chance level, are a second mode and no outlier.
    isolated_fraction = np.average(
        is_isolated.ravel(), weights=None if weights is None else weights.ravel()
    )
    if low < high and (isolated_fraction <= MAX_ISOLATED_FRACTION or is_isolated.sum() == 1):
        mask |= is_isolated
    for fraction, ratio in EXPLOSION_RULES:
        edge = get_quantile(1 - fraction)
        mask |= find_explosions(edge, high if high > edge else float(distinct[-1]), ratio)
    return mask


def _get_distribution(scores: Array, weights: Array | None) -> tuple[Array, Array]:
    """Return the distinct scores and their cumulative weights.

    Ties count once, or a majority of equal scores would make all others extreme.
    """
    distinct, indices = np.unique(scores.ravel(), return_inverse=True)
    distinct_weights = np.zeros(len(distinct))
    np.maximum.at(distinct_weights, indices, 1.0 if weights is None else weights.ravel())
    return distinct, (distinct_weights.cumsum() - distinct_weights / 2) / distinct_weights.sum()


def find_difference_limit(differences: Array, noise_scale: float) -> float:
    """Return the largest magnitude among the paired `differences` that is not extreme.

    A magnitude is extreme if it exceeds DIFFERENCE_RATIO times both `noise_scale` and the median
    of the nonzero magnitudes up to it. Going down in steps handles explosions of many sizes.
    """
    magnitudes = np.sort(np.abs(differences[differences != 0]))
    medians = magnitudes[np.arange(len(magnitudes)) // 2]
    ordinary = magnitudes[magnitudes / DIFFERENCE_RATIO <= np.maximum(medians, noise_scale)]
    return float(ordinary.max(initial=0))
