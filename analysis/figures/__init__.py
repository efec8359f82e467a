"""Draws every figure of a report.

To add a figure, write its function and yield it as a `Plot`: in `_draw_objective_plots` if it shows
one objective, or in `representations.draw_plots` if it shows a trial's curves or arrays.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from analysis.base_results import BaseResults
from analysis.figures import comparisons, effects, representations, search
from analysis.figures.score_axes import RANK_CAPTION
from analysis.figures.style import Plot, apply_style, build_file_name
from analysis.schema import Objective
from analysis.stats.axes import Axis

# Axes and pairs are sorted by their share of the variance, and only the first are drawn.
MAX_AXES = 12
MAX_PAIRS = 3


def draw_all(results: BaseResults) -> list[Plot]:
    """Return the plots of the report, or none if no trial is complete."""
    if results.ranked.empty:
        return []
    plots = []
    name_counts = Counter[str]()
    with apply_style():
        for objective in results.description.objectives:
            for plot in _draw_objective_plots(results, objective):
                name_counts[plot.name] += 1  # different fields may map to the same file name
                suffix = f"_{name_counts[plot.name]}" if name_counts[plot.name] > 1 else ""
                plots.append(replace(plot, name=plot.name + suffix))
        plots += representations.draw_plots(results)
    return plots


def _draw_objective_plots(results: BaseResults, objective: Objective) -> Iterator[Plot]:
    metric = objective.metric
    objectives = results.description.objectives

    def build_name(*parts: str) -> str:
        return build_file_name(*parts, metric if len(objectives) > 1 else "")

    if results.verdicts:
        caption = f"The finalists' {metric}."
        if comparisons.has_exploded_finalist(results, objective):
            caption += RANK_CAPTION
        elif results.is_seed_independent(objective):
            caption += " All seeds gave identical scores."
        else:
            caption += " Seeds are shared, so the paired gains have narrower intervals."
        figure = comparisons.draw_confirmation(results, objective)
        yield Plot(build_name("confirmation"), "confirmation", caption, figure)

    scale_note = RANK_CAPTION if results.get_plot_scale(objective).is_ranked else ""
    axes = {d.name: Axis(d) for d in results.description.dimensions if d.size > 1}
    pairs = list(itertools.combinations(axes, 2))
    if sensitivity := results.sensitivity(metric):
        axes = {name: axes[name] for name in sensitivity.effects}
        pairs = sensitivity.pairs
        caption = f"Where the variance of {metric} comes from, over the whole declared space."
        figure = effects.draw_variance_shares(sensitivity)
        yield Plot(build_name("variance_shares"), "sensitivity", caption, figure)
    for x_name, y_name in pairs[:MAX_PAIRS]:
        caption = (
            f"{metric} over {x_name} and {y_name}. Dots are trials; blank regions fail.{scale_note}"
        )
        figure = effects.draw_landscape(results, objective, axes[x_name], axes[y_name])
        yield Plot(build_name("landscape", x_name, y_name), "sensitivity", caption, figure)
    plotted_axes = list(axes.values())[:MAX_AXES]
    for axis in plotted_axes:
        caption = f"{metric} along {axis.name}. The effect is averaged over the other parameters."
        caption += scale_note
        figure = effects.draw_effect_curve(results, objective, axis)
        yield Plot(build_name("sensitivity", axis.name), "sensitivity", caption, figure)

    for ablation in results.ablations(metric):
        has_intervals = ablation.seed_count > 1 and not ablation.seed_independent
        caption = f"{metric} by {ablation.factor}"
        caption += ", with 95% intervals." if has_intervals else "."
        if ablation.has_clipped_differences:
            caption += " Some scores are extreme, so means are omitted and differences clipped."
        figure = comparisons.draw_ablation(ablation)
        yield Plot(build_name("ablation", ablation.factor), "ablation", caption, figure)

    caption = f"Each trial's {metric} on the search's seeds.{scale_note}"
    yield Plot(
        build_name("best_so_far"), "search", caption, search.draw_best_so_far(results, objective)
    )
    if plotted_axes:
        figure = search.draw_parallel_coordinates(results, objective, plotted_axes)
        caption = f"One line for each complete trial. A brighter line has a better {metric}."
        caption += scale_note
        yield Plot(build_name("parallel_coordinates"), "search", caption, figure)
    for other in objectives[objectives.index(objective) + 1 :]:
        caption = f"The trade-off between {metric} and {other.metric}."
        figure = search.draw_pareto_front(results, objective, other)
        yield Plot(build_file_name("pareto", metric, other.metric), "search", caption, figure)
