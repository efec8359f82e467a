"""The shared style of all figures: sized for print, with markers that differ in shape."""

import itertools
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from analysis.schema import Objective
from analysis.stats.axes import Array, Axis
from analysis.tables import Interval, format_cell
from analysis.tidy import to_cell

# From the palette of Okabe and Ito, which is safe for colour-blind readers.
BLUE, VERMILION, ORANGE, GREY = "#0072B2", "#D55E00", "#E69F00", "#777777"
MARKER_STYLES: dict[str, dict[str, Any]] = {
    "complete": {"marker": "o", "s": 11, "c": GREY, "alpha": 0.6, "linewidths": 0},
    "pruned": {"marker": "v", "s": 18, "c": "white", "edgecolors": "black", "linewidths": 0.7},
    "failed": {"marker": "x", "s": 20, "c": VERMILION, "linewidths": 1},
    "baseline": {"marker": "D", "s": 32, "c": "white", "edgecolors": "black", "zorder": 4},
    "best": {
        "marker": "*",
        "s": 150,
        "c": ORANGE,
        "edgecolors": "black",
        "linewidths": 0.7,
        "zorder": 5,
    },
}
MAX_VECTOR_MARKERS = 1000
MAX_TICKS = 16
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
RC_PARAMS: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,  # publishers reject the default Type 3 fonts
    "text.usetex": False,
}

# Each section has a heading in report.html.jinja.
Section = Literal["confirmation", "sensitivity", "ablation", "learning", "search"]


@dataclass(frozen=True)
class Plot:
    """A figure with its file name (without extension), report section and caption."""

    name: str
    section: Section
    caption: str
    figure: Figure

    def save_files(self, output_directory: Path) -> None:
        with apply_style():
            self.figure.savefig(output_directory / f"{self.name}.png", dpi=170)
            self.figure.set_layout_engine("none")  # reuse the layout, which is slow to compute
            self.figure.savefig(output_directory / f"{self.name}.pdf", dpi=300)


@contextmanager
def apply_style() -> Iterator[None]:
    with matplotlib.rc_context(RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def create_figure(width: float = 4.6, height: float = 3.4) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.add_subplot()


def format_label(value: Any, max_length: int = 36) -> str:
    """Return `value` as a label of at most `max_length` characters, with `$` escaped."""
    text = format_cell(to_cell(value))
    text = text if len(text) <= max_length else f"{text[: max_length - 1]}…"
    return text.replace("$", r"\$")


def build_file_name(*parts: str) -> str:
    return "_".join(re.sub(r"[^\w-]+", "-", part)[:30].strip("-").lower() for part in parts if part)


def get_colormap(objective: Objective) -> str:
    """Return the colormap in which brighter is better for `objective`."""
    return "viridis" if objective.sign > 0 else "viridis_r"


def cycle_line_styles() -> Iterator[dict[str, Any]]:
    """Return an infinite iterator of styles for lines that share a plot."""
    colors = GREY, "#009E73", ORANGE, BLUE, VERMILION, "#CC79A7"
    dashes = "-", ":", "-.", "--", (0, (6, 1)), (0, (3, 1, 1, 1, 1, 1))
    pairs = zip(colors, dashes, strict=True)
    return itertools.cycle({"color": color, "linestyle": dash} for color, dash in pairs)


def draw_markers(
    axes: Axes, kind: str, x: Array, y: Array, label: str = "", /, **overrides: Any
) -> None:
    """Scatter points in the style `MARKER_STYLES[kind]`, updated with `overrides`."""
    if len(x):
        style = MARKER_STYLES[kind] | overrides
        is_dense = len(x) > MAX_VECTOR_MARKERS
        if is_dense:
            style["s"] /= 4
        axes.scatter(
            x, y, label=format_label(label or kind), rasterized=is_dense, clip_on=False, **style
        )


def add_legend(figure: Figure) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if handles:
        column_count = len(labels) if len(labels) <= 4 else 3
        spacing = {"columnspacing": 0.8, "handlelength": 1.2, "handletextpad": 0.4}
        figure.legend(handles, labels, loc="outside upper center", ncols=column_count, **spacing)


def configure_axis(axes: Axes, coordinate: Literal["x", "y"], axis: Axis) -> None:
    """Set the label, limits and scale of the plot's x-axis or y-axis from `axis`."""
    plot_axis = axes.xaxis if coordinate == "x" else axes.yaxis
    limits = axis.get_limits()
    axes.set(
        **{
            f"{coordinate}scale": "log" if axis.dimension.log else "linear",
            f"{coordinate}lim": limits,
        }
    )
    plot_axis.set_label_text(format_label(axis.name))
    if axis.levels:
        indices = range(0, len(axis.levels), 1 + (len(axis.levels) - 1) // MAX_TICKS)
        labels = [format_label(axis.levels[index], 18) for index in indices]
        is_rotated = coordinate == "x" and sum(map(len, labels)) > 36
        rotation: dict[str, Any] = {"rotation": 35, "ha": "right"} if is_rotated else {}
        plot_axis.set_ticks(indices, labels, **rotation)
    elif axis.dimension.log and limits[1] / limits[0] > 50:
        # Matplotlib's default labels use mathtext, which is slow.
        plot_axis.set_major_formatter(FuncFormatter(_format_power_of_ten))
        plot_axis.set_minor_formatter(NullFormatter())
    elif axis.dimension.kind == "int" and not axis.dimension.log:
        plot_axis.set_major_locator(MaxNLocator(integer=True))


def draw_intervals(axes: Axes, intervals: list[Interval], rows: Array, **style: Any) -> None:
    """Draw each interval as a horizontal line with a marker at its estimate."""
    estimates, lows, highs = zip(*intervals, strict=True)
    style = {"color": BLUE, "marker": "o", "markersize": 5, **style}
    axes.hlines(rows, lows, highs, color=style["color"], linewidth=1.5)
    axes.plot(estimates, rows, linestyle="none", **style)


def label_rows(axes: Axes, names: list[Any]) -> None:
    axes.set_yticks(range(len(names)), [format_label(name, 28) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)


def _format_power_of_ten(value: float, position: int) -> str:
    exponent = round(math.log10(value))
    return "10" + str(exponent).translate(SUPERSCRIPTS)
