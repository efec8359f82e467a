"""Compares the finalists on fresh seeds, which were not used to select them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from analysis.schema import Objective, SweepSpec, TrialRecord
from analysis.stats.outliers import MAGNITUDE_RATIO, find_difference_limit
from analysis.stats.seed_variation import is_constant, is_seed_independent
from analysis.tables import Interval

TAIL_PROBABILITY = 0.025  # on each side of a 95% interval
ROUNDING_TOLERANCE = 1e-12  # a smaller relative difference is floating-point error
EXPLOSION_RATIO = 100  # of a score or a paired gain to the ordinary ones


@dataclass(frozen=True)
class Verdict:
    """The best finalist on one objective, and its comparison on the confirmation's seeds.

    An interval has no width if its values are the same on all seeds.

    Attributes:
        finalist: The confirmation record of the finalist with the best mean.
        score: Its mean score.
        comparator: The defaults, or else the closest other finalist. None if there is neither.
        gain: Its mean paired difference from `comparator`. A positive gain is always better.
        search_score: Its mean score in the search.
        search_gain: Its gain in the search, if the search also trained `comparator`.
    """

    objective: Objective
    finalist: TrialRecord
    score: Interval
    comparator: TrialRecord | None
    comparator_is_baseline: bool
    gain: Interval | None
    search_score: float | None
    search_gain: float | None
    seed_independent: bool = False  # every trial has identical scores on all of its seeds
    clipped_seed_count: int = 0  # extreme gains that `gain` counts as `gain_limit`
    gain_limit: float = math.inf

    @property
    def wins(self) -> bool:
        """Whether the lower bound of `gain` is above 0."""
        magnitude = np.median(np.abs(get_signed_scores(self.finalist, self.objective)))
        return self.gain is not None and bool(self.gain.low > ROUNDING_TOLERANCE * magnitude)

    @property
    def overstatement(self) -> float | None:
        """The search's gain minus the confirmed gain or, without a search gain, that of scores."""
        if (
            self.comparator is not None
            and self.search_gain is not None
            and self.comparator_is_baseline
        ):
            differences = get_signed_scores(self.finalist, self.objective) - get_signed_scores(
                self.comparator, self.objective
            )
            return self.search_gain - float(differences.mean())
        if self.search_score is None:
            return None
        return self.objective.sign * (self.search_score - self.score.estimate)


def compute_std(values: NDArray[np.float64]) -> float:
    """Return the sample standard deviation, also of values whose squares overflow."""
    unit = 2.0 ** (math.frexp(np.abs(values).max())[1] - 1)  # a power of two adds no rounding
    return float((values / unit).std(ddof=1)) * unit


def compute_t_interval(values: NDArray[np.float64], candidate_count: int = 1) -> Interval:
    """Return the 95% t interval of the mean, selected as the highest of `candidate_count`.

    Selection can only bias the mean upwards, so the Bonferroni correction widens only the lower
    bound.
    """
    mean = float(values.mean())
    sample_size = len(values)
    if sample_size < 2:
        return Interval(mean, math.nan, math.nan)
    standard_error = compute_std(values) / math.sqrt(sample_size)
    lower_quantile, upper_quantile = stdtrit(
        sample_size - 1, [1 - TAIL_PROBABILITY / candidate_count, 1 - TAIL_PROBABILITY]
    )
    return Interval(
        mean,
        mean - float(lower_quantile) * standard_error,
        mean + float(upper_quantile) * standard_error,
    )


def estimate_mean(
    values: NDArray[np.float64],
    magnitude: float = 0,
    candidate_count: int = 1,
    seed_independent: bool = False,
) -> Interval:
    """Return the t interval, or one without width if the [seed] values differ only by rounding.

    `magnitude` is that of the scores, if `values` are their differences.
    """
    mean = float(values.mean())
    # The effect in a score itself is unknown, because it may have a large offset.
    has_constant_values = is_constant(
        values, max(magnitude, abs(mean)), abs(mean) if magnitude else 0
    )
    if len(values) > 1 and (seed_independent or has_constant_values):
        return Interval(mean, mean, mean)
    return compute_t_interval(values, candidate_count)


def _estimate_gain(
    scores: NDArray[np.float64],
    comparator_scores: NDArray[np.float64],
    candidate_count: int,
    seed_independent: bool,
) -> tuple[Interval, float]:
    """Return the paired gain of [seed] signed scores, and the limit at which it was clipped.

    One huge gain widens the t interval until it includes 0. Clipping gains, and never losses,
    can only understate the mean, so a win remains valid.
    """
    differences = scores - comparator_scores
    magnitude = float(np.median(np.abs(scores)))
    gain = estimate_mean(differences, magnitude, candidate_count, seed_independent)
    quartiles = np.quantile(scores, [0.25, 0.75], method="nearest")
    limit = find_difference_limit(differences, noise_scale=float(np.ptp(quartiles)))
    if not gain.has_width or differences.max() <= limit:
        return gain, math.inf
    clipped = estimate_mean(np.minimum(differences, limit), magnitude, candidate_count)
    hides_win = gain.low <= 0 < clipped.low
    exploded = differences.max() / EXPLOSION_RATIO > limit and differences.min() >= -limit
    return (clipped, limit) if hides_win or (exploded and gain.low <= 0) else (gain, math.inf)


def get_signed_scores(record: TrialRecord, objective: Objective) -> NDArray[np.float64]:
    """Return the [seed] scores of `record`, signed so that higher is better."""
    values = [record.seeds[seed][objective.metric] for seed in sorted(record.seeds)]
    return np.array([objective.sign * value for value in values], dtype=float)


def find_exploded_scores(
    record: TrialRecord, objective: Objective, confirmed: Sequence[TrialRecord]
) -> list[float]:
    """Return the extreme scores of `record`, the largest first, if its scores are unstable."""
    scores = objective.sign * get_signed_scores(record, objective)
    magnitudes = np.abs(scores[scores != 0])
    if len(magnitudes) < 2:
        return []
    # The lower quartile stays ordinary if most seeds explode. Scores that scatter around 0 have
    # small magnitudes by chance, so both signs together count as ordinary too.
    reference = np.sort(magnitudes)[max(len(magnitudes) // 4, min(1, len(magnitudes) - 2))]
    reference = max(reference, min(scores.max(), -scores.min()))
    pooled = np.concatenate(
        [get_signed_scores(r, objective) for r in confirmed if r.state == "complete"]
    )
    typical = np.quantile(np.abs(pooled), 0.5, method="lower")
    is_large = np.abs(scores) / MAGNITUDE_RATIO > typical
    exploded = scores[is_large & (np.abs(scores) / EXPLOSION_RATIO > reference)]
    if len(exploded):  # the lower quartile itself may be extreme
        exploded = scores[is_large & (np.abs(scores) / EXPLOSION_RATIO > min(reference, typical))]
    return sorted(exploded.tolist(), key=abs, reverse=True)


def compare_finalists(
    description: SweepSpec,
    objective: Objective,
    search: Sequence[TrialRecord],
    confirmed: Sequence[TrialRecord],
) -> Verdict | None:
    """Return the verdict on `objective`, or None if no finalist completed the confirmation."""
    complete = [record for record in confirmed if record.state == "complete"]
    baseline = next((r for r in complete if description.is_baseline(r.params)), None)
    finalists = [record for record in complete if record is not baseline]
    if not finalists:
        return None
    best, *others = sorted(
        finalists, key=lambda record: -get_signed_scores(record, objective).mean()
    )
    candidate_count = len(finalists) * len(description.objectives)

    scores = get_signed_scores(best, objective)
    seed_independent = is_seed_independent([*search, *confirmed], objective.metric)

    def estimate_gain_over(comparator: TrialRecord) -> tuple[Interval, float]:
        # Beating every other finalist is an intersection-union test, which needs no correction.
        comparison_count = (
            candidate_count if comparator is baseline else len(description.objectives)
        )
        return _estimate_gain(
            scores, get_signed_scores(comparator, objective), comparison_count, seed_independent
        )

    comparator = baseline or min(
        others, key=lambda other: estimate_gain_over(other)[0].low, default=None
    )
    gain, gain_limit = estimate_gain_over(comparator) if comparator else (None, math.inf)
    clipped_seed_count = (
        int((scores - get_signed_scores(comparator, objective) > gain_limit).sum())
        if comparator
        else 0
    )
    confirmed_trials = {record.trial for record in complete}
    search_means = {
        record.trial: float(get_signed_scores(record, objective).mean())
        for record in search
        if record.trial in confirmed_trials and record.state == "complete"
    }
    search_mean = search_means.get(best.trial)
    comparator_search_mean = search_means.get(comparator.trial) if comparator else None
    search_gain = None
    if search_mean is not None and comparator_search_mean is not None:
        search_gain = search_mean - comparator_search_mean
    return Verdict(
        objective=objective,
        finalist=best,
        score=estimate_mean(scores, 0, candidate_count, seed_independent).multiply_by(
            objective.sign
        ),
        comparator=comparator,
        comparator_is_baseline=baseline is not None,
        gain=gain,
        search_score=None if search_mean is None else objective.sign * search_mean,
        search_gain=search_gain,
        seed_independent=seed_independent,
        clipped_seed_count=clipped_seed_count,
        gain_limit=gain_limit,
    )
