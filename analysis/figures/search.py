"""Figures of the search's trials: progress, the Pareto front and parallel coordinates."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis.base_results import BaseResults
from analysis.figures import style
from analysis.figures.score_axes import get_score_ticks, label_score_axis
from analysis.schema import Objective
from analysis.stats.axes import Array, Axis
from analysis.tables import format_number


def draw_best_so_far(results: BaseResults, objective: Objective) -> Figure:
    figure, axes = style.create_figure()
    trials = results.trials
    column = results.get_column(objective)
    scale = results.get_plot_scale(objective)
    for state in "complete", "pruned":
        scores = trials.loc[trials["state"] == state, column]
        style.draw_markers(axes, state, scores.index, scale.transform_scores(scores))
    failed = trials.index[trials["state"] == "failed"]
    style.draw_markers(
        axes, "failed", failed, np.zeros(len(failed)), transform=axes.get_xaxis_transform()
    )
    scores = results.ranked[column].sort_index()
    best = objective.sign * (objective.sign * scores).cummax()
    axes.step(
        best.index,
        scale.transform_scores(best),
        where="post",
        color=style.BLUE,
        label="best so far",
    )
    axes.set_xlabel("trial")
    label_score_axis(axes.yaxis, scale, style.format_label(objective.metric))
    axes.set_xlim(trials.index.min() - 1, trials.index.max() + 1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.add_legend(figure)
    return figure


def draw_pareto_front(
    results: BaseResults, x_objective: Objective, y_objective: Objective
) -> Figure:
    figure, axes = style.create_figure()
    x, y = results.get_column(x_objective), results.get_column(y_objective)
    ranked = results.ranked
    front = results.pareto.sort_values(x, ascending=x_objective.sign > 0)
    x_scale, y_scale = results.get_plot_scale(x_objective), results.get_plot_scale(y_objective)

    def get_positions(trials: pd.DataFrame) -> tuple[Array, Array]:
        return x_scale.transform_scores(trials[x]), y_scale.transform_scores(trials[y])

    style.draw_markers(axes, "complete", *get_positions(ranked))
    # With more than two objectives, the front's projection is not a curve.
    line_style = "-" if len(results.description.objectives) == 2 else "none"
    axes.step(
        *get_positions(front),
        "s",
        where="pre",
        ls=line_style,
        ms=4,
        color=style.BLUE,
        label="Pareto front",
    )
    baseline = ranked[ranked.index == results.baseline_trial]
    style.draw_markers(
        axes, "baseline", *get_positions(baseline), results.description.defaults_label
    )
    x_label, y_label = (
        f"{style.format_label(objective.metric)} ({objective.direction})"
        for objective in (x_objective, y_objective)
    )
    label_score_axis(axes.xaxis, x_scale, x_label, tick_count=5)
    label_score_axis(axes.yaxis, y_scale, y_label)
    style.add_legend(figure)
    return figure


def draw_parallel_coordinates(
    results: BaseResults, objective: Objective, plotted_axes: list[Axis]
) -> Figure:
    figure, axes = style.create_figure(max(4.6, 1.1 * (len(plotted_axes) + 1)))
    column = results.get_column(objective)
    trials = results.ranked.sort_values(column, ascending=objective.sign > 0)  # best drawn last
    scale = results.get_plot_scale(objective)
    scores = scale.transform_scores(trials[column])
    limits = scale.rank_scale.ranks if scale.rank_scale else scores
    heights = [axis.to_unit(axis.get_positions(trials[axis.name])) for axis in plotted_axes]
    low = limits.min()
    span = np.ptp(limits) or 1
    heights.append((scores - low) / span)
    x = np.broadcast_to(np.arange(len(heights)), (len(trials), len(heights)))
    is_dense = len(trials) > style.MAX_VECTOR_MARKERS
    lines = LineCollection(
        list(np.stack([x, np.column_stack(heights)], axis=-1)),
        array=scores,
        cmap=style.get_colormap(objective),
        linewidths=0.3 if is_dense else 0.9,
        rasterized=is_dense,
    )
    axes.add_collection(lines)

    label_box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}
    score_ticks = {0.0: format_number(scores.min()), 1.0: format_number(scores.max())}
    if scale.is_ranked:
        ranked_ticks = zip(*get_score_ticks(scale), strict=True)
        score_ticks = {(rank - low) / span: label for rank, label in ranked_ticks}
    ticks = [*map(_build_axis_ticks, plotted_axes), score_ticks]
    for position, labels in enumerate(ticks):
        axes.axvline(position, color="black", linewidth=0.8)
        for height, label in labels.items():
            axes.text(position, height, label, ha="center", va="center", size=7, bbox=label_box)
    names = [*(axis.name for axis in plotted_axes), objective.metric]
    axes.set_xticks(range(len(names)), [style.format_label(name, 16) for name in names])
    axes.set(xlim=(-0.2, len(plotted_axes) + 0.2), ylim=(-0.05, 1.05), yticks=[], frame_on=False)
    return figure


def _build_axis_ticks(axis: Axis) -> dict[float, str]:
    """Return the tick labels of `axis` by their unit coordinates."""
    tick_count = len(axis.levels) if 0 < len(axis.levels) <= style.MAX_TICKS else 3
    values = [axis.get_value_at(unit) for unit in np.linspace(0, 1, tick_count)]
    heights = axis.to_unit(axis.get_positions(values)).tolist()
    return {
        height: style.format_label(value, 14) for height, value in zip(heights, values, strict=True)
    }
