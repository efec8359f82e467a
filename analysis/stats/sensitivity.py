"""Sensitivity analysis: main effects and Sobol variance shares, each with a 95% interval."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from analysis.schema import Objective, SweepSpec, TrialRecord
from analysis.stats.axes import Array, Axis
from analysis.stats.confirmation import get_signed_scores
from analysis.stats.outliers import Mask, find_extreme_scores
from analysis.stats.score_scale import (
    ScoreScale,
    compute_unit_points,
    compute_volume_weights,
    fit_score_scale,
)
from analysis.stats.sporadic_runs import find_sporadic_runs, impute_runs
from analysis.stats.surrogate import PERCENTILES, Surrogate
from analysis.tables import Interval, Table

MIN_TRIALS = 6
PROBE_COUNT = 512
DRAW_COUNT = 2000
SHARE_RESOLUTION = 0.001  # the quadrature error of a share, from averaging over nodes and probes
MIN_LOG_LIKELIHOOD_RATIO = 3.0  # a likelihood ratio of 20
# Ranks are not smooth, so a field with a small share of them needs stronger evidence.
SMALL_RANK_SHARE = 0.05
SMALL_RANK_SHARE_EVIDENCE = 10.0
UNIQUE_CHOICE_FRACTION = 0.75  # of the trials; the effect of such choices looks like noise
MIN_SIGNIFICANT_SHARE = 0.01  # of the variance that is due to fields
EDGE_FRACTION = 0.05  # of a range


class SensitivityUnavailableError(ValueError):
    """The message is a sentence for the report that gives the reason."""


@dataclass(frozen=True)
class Effect:
    """The metric along one axis, averaged over the declared ranges of the others.

    `mean`, `low` and `high` are in the metric's units, also where ranks were averaged.
    """

    axis: Axis
    positions: Array
    mean: Array
    low: Array
    high: Array
    share: Interval  # the first-order Sobol index
    interaction_share: float  # the sum of the second-order indices that involve this axis
    matters: bool  # the main effect or an interaction is significant
    edge: str | None  # "lower" or "upper", if the optimum lies there


@dataclass(frozen=True)
class Sensitivity:
    """How one objective depends on the searched fields, over the whole declared space."""

    objective: Objective
    surrogate: Surrogate
    effects: dict[str, Effect]  # by field name, the largest first
    pairs: list[tuple[str, str]]  # sorted by their combined share, the largest first
    interactions: Interval
    seeds: Interval | None  # None with one seed, whose noise is then part of `unexplained`
    unexplained: Interval
    score_scale: ScoreScale  # of the shares and of `surrogate`
    seed_independent: bool
    # Both hold (trial, score), the farthest from the median first.
    omitted_runs: list[tuple[int, float]]  # extreme, and too sporadic to model
    extreme_runs: list[tuple[int, float]]  # the reason for ranks

    def shares(self) -> list[tuple[str, Interval]]:
        """Split the variance of one run's score by its source.

        Returns:
            (source, fraction) pairs: each field, then interactions, seeds and the unexplained
                variance, where those apply.
        """
        rows = [(name, effect.share) for name, effect in self.effects.items()]
        if len(self.effects) > 1:
            rows.append(("interactions", self.interactions))
        if self.seed_independent:
            return [*rows, ("unexplained", self.unexplained)]
        if self.seeds is None:
            return [*rows, ("seeds and unexplained", self.unexplained)]
        return [*rows, ("seeds", self.seeds), ("unexplained", self.unexplained)]

    def table(self) -> Table:
        """Tabulate `shares()`.

        Returns:
            A table with one row per source of variance.
        """
        rows = [[name, Interval(*(round(x, 3) for x in share))] for name, share in self.shares()]
        suffix = " of ranks" if self.score_scale.is_ranked else ""
        return Table(["source", f"share of variance{suffix}"], rows)


def compute_sensitivity(
    description: SweepSpec,
    objective: Objective,
    search: Sequence[TrialRecord],
    seed_independent: bool,
) -> Sensitivity:
    """Fit a surrogate to the complete `search` trials, and decompose its variance.

    Raises:
        SensitivityUnavailableError: There are too few complete trials, or nothing varies.
    """
    complete = [record for record in search if record.state == "complete"]
    axes = [Axis(dimension) for dimension in description.dimensions if dimension.size > 1]
    if not axes:
        raise SensitivityUnavailableError("No searched field has more than one value.")
    if len(complete) < MIN_TRIALS:
        raise SensitivityUnavailableError(
            f"Estimating effects takes {MIN_TRIALS} complete trials, "
            f"and this sweep has {len(complete)}."
        )
    values = objective.sign * np.array(
        [get_signed_scores(record, objective) for record in complete]
    )
    if seed_independent:  # copies of one run are no evidence that it is free of noise
        values = values[:, :1]
    if values.min() == values.max():
        raise SensitivityUnavailableError(
            f"Every complete trial has the same {objective.metric}, so there is no effect on it."
        )
    points = compute_unit_points(complete, axes)
    weights = compute_volume_weights(points)
    signed_scores = objective.sign * values
    is_sporadic = find_sporadic_runs(signed_scores, weights, axes, points)  # [trial, seed]
    is_kept = ~is_sporadic.all(axis=1)
    omitted_runs = _list_runs(complete, values, is_sporadic)
    complete = list(itertools.compress(complete, is_kept))
    values = impute_runs(values[is_kept], is_sporadic[is_kept])
    points = points[is_kept]
    run_weights = weights[is_kept].repeat(values.shape[1])
    score_scale = fit_score_scale(values.ravel(), objective.sign, run_weights)
    extreme_runs = _list_runs(
        complete, values, find_extreme_scores(objective.sign * values, run_weights)
    )
    values = score_scale.transform_scores(values)
    surrogate = Surrogate(axes, points, values)

    rng = np.random.default_rng(0)
    units = qmc.Sobol(len(axes), rng=rng).random(PROBE_COUNT)
    probes = np.column_stack(
        [axis.snap_to_values(column) for axis, column in zip(axes, units.T, strict=True)]
    )
    draws = surrogate.sample_posterior(probes, DRAW_COUNT, rng)
    unexplained = surrogate.kernel.noise * len(surrogate.points)
    variances = np.array(
        [
            *draws.main_variances,
            np.square(draws.interactions).mean(axis=1),
            draws.seed_variance,
            unexplained / rng.chisquare(len(surrogate.points), DRAW_COUNT),
        ]
    )
    # No draw has a variance of exactly 0, so a likelihood ratio decides whether that is ruled out.
    has_evidence = [
        surrogate.compute_evidence(part) > MIN_LOG_LIKELIHOOD_RATIO
        for part in [*range(len(axes)), None]
    ]
    totals = variances.sum(axis=0)
    *main_shares, interactions, seeds, unexplained_share = (
        _summarize_share(variance / totals, excludes_zero)
        for variance, excludes_zero in zip(variances, [*has_evidence, True, True], strict=True)
    )
    # Significance is relative to the variance due to fields, so seed noise hides no effect.
    signal = variances[:-2].sum(axis=0)
    is_large = (
        np.percentile(variances[:-2] / signal, PERCENTILES[1], axis=1) > MIN_SIGNIFICANT_SHARE
    )
    *is_main_significant, are_interactions_significant = is_large & has_evidence

    pair_shares = surrogate.compute_pair_variances() / np.median(totals)
    pairs = list(itertools.combinations(range(len(axes)), 2))
    pairs.sort(
        key=lambda pair: (
            -(main_shares[pair[0]].estimate + main_shares[pair[1]].estimate + 2 * pair_shares[pair])
        )
    )

    best_point = points[(objective.sign * values.mean(axis=1)).argmax()]
    effects = []
    for j, axis in enumerate(axes):
        curves = score_scale.restore_scores(
            surrogate.level + surrogate.scale * draws.main_percentiles[j]
        )
        interaction_share = float(pair_shares[j].sum())
        interacts = (
            are_interactions_significant
            and interaction_share > 2 * MIN_SIGNIFICANT_SHARE * np.median(signal / totals)
        )
        matters = bool(is_main_significant[j] or interacts)
        if (matters or main_shares[j].low > 0) and _is_artifact(
            surrogate, score_scale, j, main_shares[j]
        ):
            matters = False
            main_shares[j] = main_shares[j]._replace(low=0.0)
        edge = _find_optimum_edge(surrogate, objective, best_point, j) if matters else None
        mean, low, high = curves
        positions = axis.from_unit(axis.nodes)
        effects.append(
            Effect(
                axis, positions, mean, low, high, main_shares[j], interaction_share, matters, edge
            )
        )
    effects.sort(key=lambda effect: -(effect.share.estimate + effect.interaction_share))
    if score_scale.is_ranked:  # a larger share may be an artifact
        effects.sort(key=lambda effect: not effect.matters)
    return Sensitivity(
        objective,
        surrogate,
        {effect.axis.name: effect for effect in effects},
        [(axes[i].name, axes[j].name) for i, j in pairs],
        interactions,
        seeds if len(description.seeds) > 1 and not seed_independent else None,
        unexplained_share,
        score_scale,
        seed_independent,
        omitted_runs,
        extreme_runs,
    )


def _list_runs(
    records: Sequence[TrialRecord], scores: Array, mask: Mask
) -> list[tuple[int, float]]:
    """Return (trial, score) where the [trial, seed] `mask` is set, the most distant first."""
    median = np.median(scores)
    indices = np.argwhere(mask).tolist()
    runs = [(records[row].trial, float(scores[row, seed])) for row, seed in indices]
    return sorted(runs, key=lambda run: -abs(run[1] - median))


def _is_artifact(surrogate: Surrogate, scale: ScoreScale, index: int, share: Interval) -> bool:
    """Return whether axis `index` only absorbs variation that is not smooth in the other axes."""
    if len(surrogate.axes) == 1:
        return False
    coordinates = surrogate.points[:, index]
    has_unique_choices = len(np.unique(coordinates)) > UNIQUE_CHOICE_FRACTION * len(coordinates)
    if not surrogate.axes[index].is_ordered and has_unique_choices:
        return surrogate.compute_refitted_evidence(index) <= MIN_LOG_LIKELIHOOD_RATIO
    if scale.is_ranked and share.estimate < SMALL_RANK_SHARE:
        return surrogate.compute_refitted_evidence(index) <= SMALL_RANK_SHARE_EVIDENCE
    return False


def _summarize_share(draws: Array, excludes_zero: bool) -> Interval:
    median, low, high = np.percentile(draws, PERCENTILES).tolist()
    low = max(0.0, low - SHARE_RESOLUTION) if excludes_zero else 0.0
    return Interval(median, low, min(1.0, high + SHARE_RESOLUTION))


def _find_optimum_edge(
    surrogate: Surrogate, objective: Objective, best_point: Array, index: int
) -> str | None:
    """Return "lower" or "upper" if the optimum along axis `index` is at that end of its range.

    The other axes are held at `best_point`, the unit coordinates of the best trial.
    """
    axis = surrogate.axes[index]
    if not axis.is_ordered or axis.dimension.size < 3:
        return None
    line_points = np.tile(best_point, (len(axis.nodes), 1))
    line_points[:, index] = axis.nodes
    predicted_optimum = line_points[(objective.sign * surrogate.predict(line_points)).argmax()]
    # The predicted optimum replaces the best trial only if it is nearby and has a z-score above 1.
    is_nearby = abs(predicted_optimum[index] - best_point[index]) <= 0.5
    use_prediction = (
        is_nearby and objective.sign * surrogate.compute_z_score(predicted_optimum, best_point) > 1
    )
    peak = predicted_optimum[index] if use_prediction else best_point[index]
    if peak <= max(EDGE_FRACTION, axis.nodes[0]):
        return "lower"
    return "upper" if peak >= min(1 - EDGE_FRACTION, axis.nodes[-1]) else None
