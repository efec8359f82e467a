"""Whether scores vary by seed, beyond floating-point error."""

from collections.abc import Iterable, Sequence

import numpy as np

from analysis.schema import TrialRecord
from analysis.stats.axes import Array

FLOAT64_ERROR = 1e-12  # relative to the scores
FLOAT32_ERROR = 1e-6
# Small variation on a large offset is real, unless it is also negligible beside the effect.
NEGLIGIBLE_FRACTION = 1e-4


def is_constant(values: Array, magnitude: float, effect_size: float) -> bool:
    """Return whether `values`, computed from scores of size `magnitude`, differ only by rounding.

    `effect_size` is the size of the difference that the values are used to measure.
    """
    float32_error = min(FLOAT32_ERROR * magnitude, NEGLIGIBLE_FRACTION * effect_size)
    return bool(np.ptp(values) <= max(FLOAT64_ERROR * magnitude, float32_error))


def are_seeds_identical(trial_scores: Sequence[Array]) -> bool:
    """Return whether each trial's [seed] scores are constant. False if none has two seeds."""
    if all(len(scores) < 2 for scores in trial_scores):
        return False
    first_scores = np.array([scores[0] for scores in trial_scores])
    # The typical magnitude covers scores that are 0 up to rounding.
    magnitude = float(np.median(np.abs(first_scores)))
    effect_size = float(np.ptp(first_scores))
    return all(
        is_constant(scores, max(magnitude, abs(scores[0])), effect_size) for scores in trial_scores
    )


def is_seed_independent(records: Iterable[TrialRecord], metric: str) -> bool:
    """Return whether `metric` is identical on all seeds in every complete record.

    One record that varies shows that the seed is used, so the constant scores of the others,
    such as a success rate of 1, are real results.
    """
    return are_seeds_identical(
        [
            np.array([run[metric] for run in record.seeds.values()], dtype=float)
            for record in records
            if record.state == "complete"
        ]
    )
