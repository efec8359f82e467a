"""Figures that compare finalists or ablation levels, with intervals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis.base_results import BaseResults
from analysis.figures import style
from analysis.figures.score_axes import label_score_axis
from analysis.schema import Objective
from analysis.stats.ablation import Ablation
from analysis.stats.confirmation import estimate_mean, find_exploded_scores, get_signed_scores
from analysis.stats.score_scale import ScoreScale, build_rank_scale
from analysis.tables import Interval, format_number

MAX_LINEAR_RATIO = 1e4  # between the magnitudes that one linear axis shows


def has_exploded_finalist(results: BaseResults, objective: Objective) -> bool:
    """Return whether one setting's scores would hide all others on a linear axis."""
    complete = [record for record in results.confirmed if record.state == "complete"]
    magnitudes = sorted(np.abs(get_signed_scores(record, objective)).max() for record in complete)
    if len(magnitudes) > 2 and 0 < magnitudes[-2] < magnitudes[-1] / MAX_LINEAR_RATIO:
        return True
    return any(find_exploded_scores(record, objective, complete) for record in complete)


def draw_confirmation(results: BaseResults, objective: Objective) -> Figure:
    records = [record for record in results.confirmed if record.state == "complete"]
    records.sort(key=lambda record: -get_signed_scores(record, objective).mean())
    figure, axes = style.create_figure(height=1.1 + 0.3 * len(records))
    rows = np.arange(len(records), dtype=float)
    seed_independent = results.is_seed_independent(objective)
    # One [seed] array per record.
    runs = [objective.sign * get_signed_scores(record, objective) for record in records]
    search_scores = results.ranked[results.get_column(objective)].reindex(
        [r.trial for r in records]
    )
    scale = ScoreScale()
    if has_exploded_finalist(results, objective):
        # An interval for a mean that one seed dominates shows nothing, so each run is drawn.
        scale = build_rank_scale(np.concatenate([*runs, search_scores.dropna()]))
        label = "in confirmation" if seed_independent else "each fresh seed"
        run_rows = rows.repeat([len(scores) for scores in runs])
        positions = scale.transform_scores(np.concatenate(runs))
        style.draw_markers(axes, "complete", positions, run_rows, label, c=style.BLUE)
    else:
        intervals = [estimate_mean(scores, seed_independent=seed_independent) for scores in runs]
        has_intervals = any(interval.has_width for interval in intervals)
        label = "fresh seeds, 95%" if has_intervals else "fresh seeds"
        style.draw_intervals(
            axes, intervals, rows, label="in confirmation" if seed_independent else label
        )
    axes.plot(
        scale.transform_scores(search_scores),
        rows,
        "s",
        color=style.VERMILION,
        fillstyle="none",
        label="in the search",
    )
    style.label_rows(axes, [results.description.get_trial_label(record) for record in records])
    label_score_axis(axes.xaxis, scale, style.format_label(objective.metric), tick_count=5)
    style.add_legend(figure)
    return figure


def draw_ablation(ablation: Ablation) -> Figure:
    levels = ablation.levels
    max_label_length = max(len(style.format_label(level.name, 28)) for level in levels)
    figure = Figure(
        figsize=(7 + 0.08 * max_label_length, 1.3 + 0.34 * len(levels)), layout="constrained"
    )
    score_axes, difference_axes, probability_axes = figure.subplots(1, 3, sharey=True)
    rows = np.arange(len(levels), dtype=float)
    means = [level.mean for level in levels]
    interquartile_means = [level.interquartile_mean for level in levels]
    is_clipped = ablation.has_clipped_differences
    if not is_clipped:  # means of extreme scores would dominate the axis range
        style.draw_intervals(score_axes, means, rows - 0.15, label="mean")
    marker_style = {"color": style.VERMILION, "marker": "s", "markersize": 4}
    style.draw_intervals(
        score_axes, interquartile_means, rows + 0.15, label="interquartile mean", **marker_style
    )
    differences = [level.clipped_difference or level.difference for level in levels]
    for row, level, difference in zip(rows[:, None], levels, differences, strict=True):
        if difference and level.improvement:
            style.draw_intervals(difference_axes, [difference], row)
            style.draw_intervals(probability_axes, [level.improvement], row)
    for axes, no_effect in (difference_axes, 0), (probability_axes, 0.5):
        axes.axvline(no_effect, color=style.GREY, linewidth=0.8, linestyle=":")
    for axes, intervals in (
        (score_axes, interquartile_means if is_clipped else means + interquartile_means),
        (difference_axes, differences),
    ):
        _set_value_scale(axes, [interval for interval in intervals if interval])
    style.label_rows(score_axes, [level.name for level in levels])
    score_axes.set(
        xlabel=style.format_label(ablation.metric, 24),
        ylabel=style.format_label(ablation.factor, 20),
    )
    quantity = "clipped difference" if is_clipped else "difference"
    difference_axes.set_xlabel(f"{quantity} from {style.format_label(ablation.baseline, 14)}")
    probability_axes.set(xlabel="probability of improvement", xlim=(-0.03, 1.03))
    style.add_legend(figure)
    return figure


def _set_value_scale(axes: Axes, intervals: list[Interval]) -> None:
    """Use a symmetric log x-axis if one interval is so large that it would hide the others."""
    magnitudes = [size for interval in intervals if (size := np.nanmax(np.abs(interval))) > 0]
    if magnitudes and max(magnitudes) / MAX_LINEAR_RATIO > min(magnitudes):
        decades = np.log10(max(magnitudes)) - np.log10(min(magnitudes))
        axes.set_xscale("symlog", linthresh=2 * min(magnitudes), linscale=decades)
        # Matplotlib's own ticks overlap around 0.
        extreme_bounds = [
            bound
            for bound in (np.nanmin(intervals), np.nanmax(intervals))
            if abs(bound) > 100 * min(magnitudes)
        ]
        ticks = [0, *extreme_bounds]
        axes.set_xticks(ticks, [format_number(tick, 1) for tick in ticks])
        axes.set_xticks([], minor=True)
        axes.margins(x=0.1)
        axes.set_title("symmetric log scale", fontsize=8)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4))
