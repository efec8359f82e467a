"""Formats the verdict, findings and standings for the terminal, the report and MLflow."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from analysis.base_results import BaseResults
from analysis.schema import Objective, SweepSpec, TrialRecord
from analysis.stats.confirmation import (
    ROUNDING_TOLERANCE,
    Verdict,
    find_exploded_scores,
    get_signed_scores,
)
from analysis.tables import Table, format_cell, format_number
from analysis.tidy import to_cell

if TYPE_CHECKING:
    from analysis.stats.sensitivity import Effect

MAX_LISTED_TRIALS = 5
MAX_LISTED_CHANGES = 5


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_verdict(results: BaseResults) -> list[str]:
    """Return the verdict's sentences: the conclusion, followed by its caveats."""
    description = results.description
    best = results.best
    state_counts = Counter(record.state for record in results.search)
    if not results.search:
        return ["No trial has finished yet."]
    seed_independent = all(map(results.is_seed_independent, description.objectives))
    stage = "In the confirmation" if seed_independent else "On the fresh seeds"
    if results.verdicts:
        lines = [
            line for verdict in results.verdicts for line in _describe_verdict(results, verdict)
        ]
    elif results.confirmed:
        lines = [f"Every finalist failed {stage.lower()}, so there is no winner."]
    elif best is None:
        lines = ["No trial succeeded."]
    else:
        lines = [_describe_unconfirmed_best(results, best)]
    lines += _describe_identical_seeds(results)
    lines += _describe_code_changes(description)
    if len(description.objectives) > 1 and best:
        lines.append(f"The Pareto front holds {format_count(len(results.pareto), 'trial')}.")
    if state_counts["failed"]:
        first_failure = next(
            record.failure for record in results.search if record.state == "failed"
        )
        reason = f" The first: {first_failure.headline}" if first_failure else ""
        trials = format_count(len(results.search), "trial")
        lines.append(f"{state_counts['failed']} of {trials} failed.{reason}")
    lines += _describe_timeouts(results)
    if state_counts["pruned"]:
        lines.append(f"Pruned, and so not ranked: {format_count(state_counts['pruned'], 'trial')}.")
    lines += [
        f"{stage}, {description.get_trial_label(record)} failed: {record.failure.headline}"
        for record in results.confirmed
        if record.failure
    ]
    return lines


def _describe_verdict(results: BaseResults, verdict: Verdict) -> list[str]:
    if verdict.seed_independent:
        return [_describe_single_run(results.description, verdict)]
    lines = [_describe_gain(results.description, verdict)]
    extremes = _describe_extreme_confirmation(results, verdict)
    # With extreme scores, the difference from the search does not measure selection bias.
    return lines + (extremes or _describe_overstatement(verdict))


def _describe_gain(description: SweepSpec, verdict: Verdict) -> str:
    metric = verdict.objective.metric
    finalist = verdict.finalist
    trial_label = f"{finalist.trial} ({_format_params(finalist.params)})"
    seeds = f"{len(finalist.seeds)} fresh seeds"
    if verdict.gain is None or verdict.comparator is None:
        score = f"Trial {trial_label} scores {format_cell(verdict.score)} in {metric}"
        if verdict.score.low == verdict.score.high:
            return f"{score} on each of {seeds}."
        return f"{score} on {seeds} (95% interval)."
    gain = format_cell(verdict.gain)
    if verdict.clipped_seed_count:
        gain = f"at least {gain}"
    is_constant = verdict.gain.low == verdict.gain.high
    gain += f" on each of {seeds}" if is_constant else f" (95% interval, {seeds})"
    comparator = description.get_trial_label(verdict.comparator)
    if not verdict.comparator_is_baseline:
        comparator += ", its closest rival,"
    if verdict.wins:
        return f"Trial {trial_label} beats {comparator} on {metric} by {gain}."
    if not verdict.comparator_is_baseline:
        return (
            f"No finalist is clearly best on {metric}. "
            f"Trial {trial_label} leads {comparator} by {gain}."
        )
    # If gains were clipped, the finalist's mean is far better, but on too few seeds.
    prefix = "No finalist consistently beats" if verdict.clipped_seed_count else "Nothing beats"
    return (
        f"{prefix} {comparator} on {metric}. The best finalist, trial {trial_label}, gains {gain}."
    )


def _describe_single_run(description: SweepSpec, verdict: Verdict) -> str:
    """Describe a verdict whose scores are identical on all seeds, and so have no interval."""
    metric = verdict.objective.metric
    finalist = verdict.finalist
    trial_label = f"{finalist.trial} ({_format_params(finalist.params)})"
    score = format_cell(verdict.score.estimate)
    if verdict.comparator is None:
        return f"Trial {trial_label} scores {score} in {metric}."
    comparator = description.get_trial_label(verdict.comparator)
    if verdict.wins:
        gain = format_cell(verdict.gain)
        return f"Trial {trial_label} scores {score} in {metric}, {gain} better than {comparator}."
    if not verdict.comparator_is_baseline:
        return f"Trial {trial_label} ties with {comparator} on {metric}, at {score}."
    return (
        f"Nothing beats {comparator} on {metric}. The best finalist, trial {trial_label}, "
        f"scores {score} against {format_cell(verdict.comparator.means()[metric])}."
    )


def _describe_extreme_confirmation(results: BaseResults, verdict: Verdict) -> list[str]:
    """Name the settings whose mean on the fresh seeds is dominated by extreme scores."""
    description = results.description
    objective = verdict.objective
    lines = []
    has_extremes = False
    for record in results.confirmed:
        if record.state != "complete":
            continue
        if scores := find_exploded_scores(record, objective, results.confirmed):
            median = objective.sign * float(np.median(get_signed_scores(record, objective)))
            lines.append(
                f"For {description.get_trial_label(record)}, {objective.metric} is extreme on "
                f"{len(scores)} of {len(record.seeds)} fresh seeds: it reaches "
                f"{format_number(scores[0])}, and its median is {format_number(median)}."
            )
            has_extremes |= record is verdict.finalist or record is verdict.comparator
    if verdict.comparator is not None and (has_extremes or verdict.clipped_seed_count):
        finalist_scores = get_signed_scores(verdict.finalist, objective)
        differences = finalist_scores - get_signed_scores(verdict.comparator, objective)
        comparator = description.get_trial_label(verdict.comparator)
        lines.append(
            f"Trial {verdict.finalist.trial} is better than {comparator} on "
            f"{(differences > 0).sum()} of {len(differences)} fresh seeds."
        )
        if verdict.clipped_seed_count:
            lines[-1] += (
                f" The gain is clipped to {format_number(verdict.gain_limit)} on "
                f"{format_count(verdict.clipped_seed_count, 'seed')}; unclipped, its mean is "
                f"{format_number(float(differences.mean()))}."
            )
    return lines


def _describe_overstatement(verdict: Verdict) -> list[str]:
    excess = verdict.overstatement
    if excess is None or abs(excess) <= ROUNDING_TOLERANCE * abs(verdict.score.estimate):
        return []
    by_gain = verdict.comparator_is_baseline and verdict.search_gain is not None
    subject, value = ("gain", verdict.search_gain) if by_gain else ("score", verdict.search_score)
    error = f"{'over' if excess > 0 else 'under'}stated it by {format_number(abs(excess))}"
    return [f"The search had put that {subject} at {format_cell(value)}, which {error}."]


def _describe_unconfirmed_best(results: BaseResults, best: TrialRecord) -> str:
    description = results.description
    objective = results.objective()
    scores = results.ranked[results.get_column(objective)]
    score = f"{objective.metric} {format_number(scores.iloc[0])}"
    if len(scores) > 1 and scores.nunique() == 1:
        return f"Every complete trial has {score}, so none is better than another."
    trial_label = description.get_trial_label(best) + (
        f" ({_format_params(best.params)})" if best.params else ""
    )
    if len(scores) == 1:
        seeds = format_count(len(best.seeds), "seed")
        return f"The one complete trial, {trial_label}, has {score} over {seeds}."
    caveat = (
        "" if results.is_seed_independent(objective) else " Unconfirmed, so probably overstated."
    )
    return f"Best in the search: {trial_label}, with {score}.{caveat}"


def _describe_identical_seeds(results: BaseResults) -> list[str]:
    objectives = results.description.objectives
    metrics = [o.metric for o in objectives if results.is_seed_independent(o)]
    if len(metrics) < len(objectives):  # the seed is used, but not by a metric such as a size
        return [f"All seeds gave identical scores in {m}, so it has no interval." for m in metrics]
    return [
        "All seeds gave identical scores, so the function ignores its seed or is deterministic, "
        "and there is no interval.",
        "If training is random, seed it with the `seed` argument. With a hard-coded seed, the "
        "differences between trials may be noise.",
    ]


def _describe_code_changes(description: SweepSpec) -> list[str]:
    lines = []
    for code_change in description.code_changes:
        changes = list(code_change.changes[:MAX_LISTED_CHANGES])
        if hidden_count := len(code_change.changes) - len(changes):
            changes.append(f"and {hidden_count} more")
        lines.append(
            "Results of different code are mixed. A code change was accepted after "
            f"{format_count(code_change.finished_trial_count, 'trial')}: "
            f"{'; '.join(change.rstrip('.') for change in changes)}."
        )
    return lines


def _describe_timeouts(results: BaseResults) -> list[str]:
    failures = [r.failure for r in results.search if r.failure and r.failure.kind == "timed_out"]
    if not failures:
        return []
    timeouts = sorted({failure.trial_timeout for failure in failures if failure.trial_timeout})
    limit = f" of {' or '.join(f'{seconds:g} s' for seconds in timeouts)}" if timeouts else ""
    return [
        f"{format_count(len(failures), 'trial')} exceeded the trial timeout{limit}, "
        "so the best setting may be among the unranked ones."
    ]


def _describe_extreme_runs(runs: Sequence[tuple[int, float]], metric: str) -> str:
    """`runs` holds (trial, score), the most extreme first."""
    trial, score = runs[0]
    trial_count = len({trial for trial, _ in runs})
    return (
        f"{metric} is extreme in {format_count(len(runs), 'run')} "
        f"of {format_count(trial_count, 'trial')}, "
        f"reaching {format_number(score)} in trial {trial}"
    )


def format_findings(results: BaseResults, objective: Objective) -> list[str]:
    """Return sentences that summarize the sensitivity analysis of `objective`."""
    sensitivity = results.sensitivity(objective.metric)
    if sensitivity is None:
        return []
    metric = objective.metric
    effects = sensitivity.effects.items()
    significant_fields = [name for name, effect in effects if effect.matters]
    if sensitivity.seed_independent:
        noise = "the unexplained variation"
        prefix = "Beyond the unexplained variation"
    else:
        noise = "the noise"
        prefix = "Beyond seed noise"
    lines = [
        f"{prefix}, {metric} depends on: {', '.join(significant_fields)}."
        if significant_fields
        else f"No field has an effect on {metric} that is clear of {noise}."
    ]
    if sensitivity.omitted_runs:
        extremes = _describe_extreme_runs(sensitivity.omitted_runs, metric)
        lines.append(f"Effects are estimated without the extreme runs: {extremes}.")
    if ranks := sensitivity.score_scale.rank_scale:
        lines.append(
            f"Effects are estimated on ranks, because {metric} ranges from "
            f"{format_number(ranks.scores[0])} to {format_number(ranks.scores[-1])}. "
            f"It is most extreme in trial {sensitivity.extreme_runs[0][0]}."
        )
    lines += [
        f"For {objective.metric}, the best {name} is at the {effect.edge} edge of its range."
        for name, effect in effects
        if effect.edge and not _is_winner_at_other_end(results, objective, effect)
    ]
    return lines


def _is_winner_at_other_end(results: BaseResults, objective: Objective, effect: Effect) -> bool:
    """The edge is found from the search's best trial, which the confirmation may overrule."""
    winners = [verdict.finalist for verdict in results.verdicts if verdict.objective == objective]
    axis = effect.axis
    units = axis.to_unit(axis.get_positions(winner.params[axis.name] for winner in winners))
    return bool((units > 0.5 if effect.edge == "lower" else units < 0.5).any())


def build_standings_table(results: BaseResults) -> Table:
    """Return the finalists and the defaults or, before confirmation, the best search trials."""
    description = results.description
    search_records = {r.trial: r for r in results.search if r.state == "complete"}
    first_objective = results.objective()
    if results.confirmed:
        records = sorted(
            results.confirmed,
            key=lambda r: (
                -get_signed_scores(r, first_objective).mean()
                if r.state == "complete"
                else float("inf")
            ),
        )
    else:
        top_trials = results.pareto if len(description.objectives) > 1 else results.ranked
        records = [search_records[trial] for trial in top_trials.index[:MAX_LISTED_TRIALS]]
        records += [
            r
            for r in search_records.values()
            if description.is_baseline(r.params) and r not in records
        ]

    header = ["", *description.searched]
    for objective in description.objectives:
        stage = "in confirmation" if results.is_seed_independent(objective) else "on fresh seeds"
        header.append(f"{objective.metric} in search")
        if results.confirmed:
            header.append(stage)
    rows = []
    for record in records:
        row = [
            description.get_trial_label(record),
            *(to_cell(record.params[name]) for name in description.searched),
        ]
        for objective in description.objectives:
            search_record = search_records.get(record.trial)
            row.append(search_record.means()[objective.metric] if search_record else None)
            if record.state == "failed":
                row.append("failed")
            elif results.confirmed:
                row.append(record.means()[objective.metric])
        rows.append(row)
    return Table(header, rows)


def _format_params(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={format_cell(to_cell(value))}" for name, value in params.items())
