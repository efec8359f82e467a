"""Figures 2 to 11. Bars and bands span one standard deviation over seeds, as in the paper."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis.figures import style
from analysis.figures.style import Plot
from analysis.paper import published
from analysis.paper.published import ALL_METHODS, DOMAINS, ENCODERS, MAIN_METHODS, TARGETS, Cells
from analysis.paper.runs import Experiments, Runs
from analysis.stats.axes import Array

PAPER_MARKER: dict[str, Any] = style.MARKER_STYLES["baseline"] | {"s": 20}
PROBE_METRICS = "r2_relevant", "r2_irrelevant"
RATIO = "abstraction_ratio"


def draw_plots(experiments: Experiments) -> list[Plot]:
    with style.apply_style():
        return [
            Plot(f"figure_{number}", "ablation", f"Figure {number}: {caption}", figure)
            for number, (caption, figure) in enumerate(_draw_figures(experiments), 2)
        ]


def _draw_figures(experiments: Experiments) -> Iterator[tuple[str, Figure]]:
    runs = experiments.methods
    main_cells = published.TABLES_1_TO_3
    yield "abstraction ratio", _draw_bars(runs, [RATIO], main_cells)
    yield "sensitivity", _draw_bars(runs, ["relevant_sensitivity", "irrelevant_sensitivity"], {})
    yield "linear probes", _draw_bars(runs, PROBE_METRICS, main_cells)

    labels = {"xlabel": "steps ahead", "ylabel": "normalised error"}
    yield "prediction error", _draw_curves(runs, "rollout/error", MAIN_METHODS, "domain", **labels)
    yield "effective rank", _draw_bars(runs, ["effective_rank"], main_cells)

    def draw_adaptation(curve: str, **labels: str) -> Figure:
        labels["xlabel"] = "adaptation step"
        return _draw_curves(
            experiments.transfer, f"transfer/{curve}", ENCODERS, "transfer_to", **labels
        )

    yield "transfer", draw_adaptation("error", ylabel="squared error", yscale="log")
    yield "transfer, normalised", draw_adaptation("normalised_error", ylabel="normalised error")

    figure, panels = _create_panels(3)
    for axes, metrics in zip(panels, [[RATIO], ["prediction_error"], PROBE_METRICS], strict=True):
        _draw_trends(axes, experiments.latent_size, "latent_size", metrics)
    for index, metric in (0, RATIO), (2, "r2_irrelevant"):
        published_means = published.BY_LATENT_SIZE[metric]
        panels[index].scatter(
            list(published_means), list(published_means.values()), label="paper", **PAPER_MARKER
        )
    for axes in panels:
        axes.legend()
    yield "latent size, on the linear domain", figure

    yield "ablation", _draw_bars(runs, [RATIO], published.TABLE_5, ALL_METHODS)

    figure = Figure(figsize=(8, 4.8), layout="constrained")
    for row, metrics in zip(
        figure.subplots(2, 2, sharey="row"), ([RATIO], PROBE_METRICS), strict=True
    ):
        for axes, field in zip(row, ("alpha", "beta"), strict=True):
            _draw_trends(axes, getattr(experiments, field), field, metrics)
        row[0].legend()
    yield "α and β, on the grid", figure


def _create_panels(panel_count: int, **sharing: Any) -> tuple[Figure, Sequence[Axes]]:
    figure = Figure(figsize=(8, 2.9), layout="constrained")
    return figure, figure.subplots(1, panel_count, **sharing)


def _draw_bars(
    runs: Runs,
    metrics: Sequence[str],
    published_cells: Cells,
    methods: Sequence[str] = MAIN_METHODS,
) -> Figure:
    figure, panels = _create_panels(len(DOMAINS), sharex=True, sharey=True)
    height = 0.8 / len(metrics)
    for domain_index, (axes, domain) in enumerate(zip(panels, DOMAINS, strict=True)):
        for metric_index, metric in enumerate(metrics):
            rows = np.arange(len(methods)) - 0.4 + (metric_index + 0.5) * height
            values = np.array([runs.get_values(metric, method=m, domain=domain) for m in methods])
            bar_style: dict[str, Any] = {
                "color": (style.BLUE, style.ORANGE)[metric_index],
                "label": metric,
            }
            axes.barh(rows, values.mean(1), height, xerr=values.std(1, ddof=1), **bar_style)
            if metric in published_cells:
                published_means = [
                    published.parse_mean(published_cells[metric][m][domain_index]) for m in methods
                ]
                axes.scatter(
                    published_means, rows, label=None if metric_index else "paper", **PAPER_MARKER
                )
        axes.set_title(domain, fontsize=9)
    style.label_rows(panels[0], list(methods))
    style.add_legend(figure)
    return figure


def _draw_curves(
    runs: Runs, curve: str, methods: Sequence[str], field: str, **labels: str
) -> Figure:
    domains = DOMAINS if field == "domain" else TARGETS
    figure, panels = _create_panels(len(domains), sharey=True)
    for axes, domain in zip(panels, domains, strict=True):
        for method, line_style in zip(methods, style.cycle_line_styles(), strict=False):
            _draw_band(
                axes, *runs.get_curves(curve, method=method, **{field: domain}), method, line_style
            )
        axes.set_title(domain, fontsize=9)
        axes.set(**labels)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.label_outer()
    style.add_legend(figure)
    return figure


def _draw_trends(axes: Axes, runs: Runs, field: str, metrics: Sequence[str]) -> None:
    levels = sorted(runs.get_levels(field))
    for metric, line_style in zip(metrics, style.cycle_line_styles(), strict=False):
        values = np.array([runs.get_values(metric, **{field: level}) for level in levels])
        _draw_band(axes, levels, values.T, metric, line_style)
    axes.set(xlabel=field, xscale="log")
    axes.set_xticks(levels[::2], [f"{level:g}" for level in levels[::2]])
    axes.minorticks_off()


def _draw_band(
    axes: Axes, x: Sequence[float], values: Array, label: str, line_style: dict[str, Any]
) -> None:
    """Draw the mean and standard deviation of [seed, x] `values`."""
    mean = values.mean(0)
    std = values.std(0, ddof=1)
    axes.fill_between(x, mean - std, mean + std, color=line_style["color"], alpha=0.15, linewidth=0)
    axes.plot(x, mean, label=label, **line_style)
