"""Figures of how the metric depends on the searched fields."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray
from scipy.spatial import KDTree

from analysis.base_results import BaseResults
from analysis.figures import style
from analysis.figures.score_axes import format_score_label, get_score_ticks, label_score_axis
from analysis.schema import Objective
from analysis.stats.axes import Array, Axis
from analysis.stats.sensitivity import Sensitivity

LANDSCAPE_CELL_COUNT = 60


def draw_effect_curve(results: BaseResults, objective: Objective, axis: Axis) -> Figure:
    figure, axes = style.create_figure()
    style.configure_axis(axes, "x", axis)
    scale = results.get_plot_scale(objective)
    if sensitivity := results.sensitivity(objective.metric):
        effect = sensitivity.effects[axis.name]
        in_failure_region = _find_failure_region(results, [axis], axis.nodes[:, None])
        mean, low, high = np.where(
            in_failure_region,
            np.nan,
            scale.transform_scores([effect.mean, effect.low, effect.high]),
        )
        x = effect.positions
        label = "model's average effect" if sensitivity.seed_independent else "average effect, 95%"
        if axis.levels:
            line_format = "s-" if axis.is_ordered else "s"
            errors = [mean - low, high - mean]
            axes.errorbar(x, mean, errors, fmt=line_format, ms=4, color=style.BLUE, label=label)
        else:
            axes.fill_between(x, low, high, color=style.BLUE, alpha=0.25, linewidth=0)
            axes.plot(x, mean, color=style.BLUE, label=label, zorder=3)

    def get_positions(trials: pd.DataFrame) -> tuple[Array, Array]:
        return axis.get_positions(trials[axis.name]), scale.transform_scores(
            trials[results.get_column(objective)]
        )

    trials = results.trials
    for state in "complete", "pruned":
        style.draw_markers(axes, state, *get_positions(trials[trials["state"] == state]))
    failed, _ = get_positions(trials[trials["state"] == "failed"])
    # A failed trial has no score, so it is drawn on the x-axis.
    style.draw_markers(
        axes, "failed", failed, np.zeros(len(failed)), transform=axes.get_xaxis_transform()
    )
    _mark_best_and_baseline(axes, results, get_positions)
    label_score_axis(axes.yaxis, scale, style.format_label(objective.metric))
    style.add_legend(figure)
    return figure


def draw_landscape(
    results: BaseResults, objective: Objective, x_axis: Axis, y_axis: Axis
) -> Figure:
    figure, axes = style.create_figure(5.2, 4.2)
    style.configure_axis(axes, "x", x_axis)
    style.configure_axis(axes, "y", y_axis)

    def get_positions(trials: pd.DataFrame) -> tuple[Array, Array]:
        return x_axis.get_positions(trials[x_axis.name]), y_axis.get_positions(trials[y_axis.name])

    scale = results.get_plot_scale(objective)
    trials = results.trials
    scores = scale.transform_scores(results.ranked[results.get_column(objective)])
    limits = scale.rank_scale.ranks if scale.rank_scale else scores
    color_options: dict[str, Any] = {
        "cmap": style.get_colormap(objective),
        "norm": Normalize(limits.min(), limits.max()),
    }
    if sensitivity := results.sensitivity(objective.metric):
        (x_edges, x), (y_edges, y) = _compute_cells(x_axis), _compute_cells(y_axis)
        axis_names = [axis.name for axis in sensitivity.surrogate.axes]
        surface, _ = sensitivity.surrogate.predict_pair(
            axis_names.index(x_axis.name), axis_names.index(y_axis.name), x, y
        )
        surface = scale.transform_scores(sensitivity.score_scale.restore_scores(surface))
        in_failure_region = _find_failure_region(
            results, [x_axis, y_axis], np.stack(np.meshgrid(x, y, indexing="ij"), -1)
        )
        axes.pcolormesh(
            x_edges,
            y_edges,
            np.ma.array(surface, mask=in_failure_region).T,
            rasterized=True,
            **color_options,
        )

    outline_width = 0.5 if len(scores) <= style.MAX_VECTOR_MARKERS else 0
    marker_options: dict[str, Any] = {
        "c": scores,
        "s": 18,
        "alpha": 1,
        "edgecolors": "white",
        "linewidths": outline_width,
    }
    style.draw_markers(
        axes,
        "complete",
        *get_positions(results.ranked),
        "_unlisted",
        **marker_options,
        **color_options,
    )
    colorbar = figure.colorbar(
        axes.collections[-1], label=format_score_label(scale, style.format_label(objective.metric))
    )
    if scale.is_ranked:
        positions, labels = get_score_ticks(scale)
        colorbar.set_ticks(positions, labels=labels)
    for state in "pruned", "failed":
        style.draw_markers(axes, state, *get_positions(trials[trials["state"] == state]))
    _mark_best_and_baseline(axes, results, get_positions)
    style.add_legend(figure)
    return figure


def draw_variance_shares(sensitivity: Sensitivity) -> Figure:
    names, shares = zip(*sensitivity.shares(), strict=True)
    figure, axes = style.create_figure(height=1.0 + 0.3 * len(names))
    rows = np.arange(len(names), dtype=float)
    field_count = len(sensitivity.effects)
    bar_colors = [style.BLUE] * field_count + [style.GREY] * (len(names) - field_count)
    axes.barh(rows, [share.estimate for share in shares], 0.65, color=bar_colors, alpha=0.45)
    style.draw_intervals(axes, list(shares), rows, color="black", markersize=3)
    style.label_rows(axes, list(names))
    subject = style.format_label(sensitivity.objective.metric)
    if sensitivity.score_scale.is_ranked:
        subject = f"the ranks of {subject}"
    axes.set(xlim=(0, 1), xlabel=f"share of the variance of {subject}")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _find_failure_region(
    results: BaseResults, plotted_axes: list[Axis], points: Array
) -> NDArray[np.bool_]:
    """Return the mask of [..., axis] `points` whose nearest trial failed."""
    trials = results.trials[results.trials["state"] != "pruned"]
    units = np.column_stack(
        [axis.to_unit(axis.get_positions(trials[axis.name])) for axis in plotted_axes]
    )
    failed = (trials["state"] == "failed").to_numpy()
    if not failed.any():
        return np.zeros(points.shape[:-1], dtype=bool)
    failure_distances, _ = KDTree(units[failed]).query(points)
    success_distances, _ = KDTree(units[~failed]).query(points)
    return np.asarray(failure_distances < success_distances)


def _compute_cells(axis: Axis) -> tuple[Array, Array]:
    """Return the cell edges as plot positions, and the cell centres in unit coordinates."""
    has_cell_per_value = axis.levels or (
        axis.dimension.size < LANDSCAPE_CELL_COUNT and not axis.dimension.log
    )
    edges = np.linspace(
        0, 1, 1 + (int(axis.dimension.size) if has_cell_per_value else LANDSCAPE_CELL_COUNT)
    )
    return axis.from_unit(edges), axis.snap_to_values((edges[1:] + edges[:-1]) / 2)


def _mark_best_and_baseline(
    axes: Axes, results: BaseResults, get_positions: Callable[[pd.DataFrame], tuple[Array, Array]]
) -> None:
    ranked = results.ranked
    label = results.description.defaults_label
    style.draw_markers(
        axes, "baseline", *get_positions(ranked[ranked.index == results.baseline_trial]), label
    )
    if results.best:
        style.draw_markers(axes, "best", *get_positions(ranked[ranked.index == results.best.trial]))
