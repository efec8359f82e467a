"""Figures of what an agent learned: curves, masks, mutual information and an episode.

Each figure is drawn if the sweep has the curves, arrays or fields that it shows.
"""

import io
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from PIL import Image

from analysis.base_results import BaseResults
from analysis.details import Details
from analysis.figures import style
from analysis.figures.style import Plot
from analysis.stats.axes import Axis
from analysis.tidy import to_cell

TASK_FIELDS = "env", "blocked_env", "protocol"
CURVE_LABELS = {"training_success": "success rate", "training_return": "return"}
SPARSITY_METRICS = ["mask_density", "success_rate", "mig"]
TOP_TRIAL_COUNT = 3
MAX_MASK_COUNT = 3
EPISODE_SCALE = 5
FRAME_MILLISECONDS = 150


def draw_plots(results: BaseResults) -> Iterator[Plot]:
    if not _may_have_agent_details(results):
        return
    trials = {name: results.details(trial) for name, trial in _select_trials(results).items()}
    # By convention, the name of an ablated method is METHOD_no_COMPONENT.
    ablated = {name: details for name, details in trials.items() if "_no_" in name}
    unablated = {name: details for name, details in trials.items() if name not in ablated}

    caption = "The last 100 training episodes. Lines are means, and bands span the seeds."
    if "method" in results.description.searched:
        best = results.ranked.iloc[0]
        caption += "".join(f" {field}={best[field]}." for field in TASK_FIELDS if field in best)
    for plot_name, group in ("learning_curves", unablated), ("learning_curves_ablated", ablated):
        if selected := {name: details for name, details in group.items() if _has_curves(details)}:
            yield Plot(plot_name, "learning", caption, draw_learning_curves(selected))

    if selected := {
        name: details
        for name, details in unablated.items()
        if _has_array(details, "mutual_information", 2) and _has_array(details, "factor_names", 1)
    }:
        caption = "Mutual information of each latent dimension and true factor, on the first seed."
        yield Plot("mutual_information", "learning", caption, draw_mutual_information(selected))
    if masked := [name for name, details in trials.items() if _has_array(details, "mask", 2)]:
        caption = f"The mask that {masked[0]} learned, on each of its first seeds."
        yield Plot("mask", "learning", caption, draw_masks(trials[masked[0]]))
    if "mask_sparsity" in results.description.searched and all(
        metric in results.table for metric in SPARSITY_METRICS
    ):
        caption = "The effect of mask_sparsity. A dot is a complete trial's mean over its seeds."
        yield Plot("sparsity", "learning", caption, draw_sparsity(results))


def render_episode_gif(results: BaseResults) -> bytes | None:
    """Return the `episode` array of the best search trial as a GIF, or None without one."""
    if not _may_have_agent_details(results):
        return None
    details = results.details(results.ranked.index[0])
    if not _has_array(details, "episode", 4):
        return None
    frames = details.arrays["episode"][0]  # [frame, height, width, RGB]
    if frames.dtype != np.uint8 or frames.shape[-1] != 3:
        return None
    first, *others = map(Image.fromarray, frames.repeat(EPISODE_SCALE, 1).repeat(EPISODE_SCALE, 2))
    file = io.BytesIO()
    first.save(
        file, "GIF", save_all=True, append_images=others, duration=FRAME_MILLISECONDS, loop=0
    )
    return file.getvalue()


def _may_have_agent_details(results: BaseResults) -> bool:
    """Decide from the records alone, because `results.details` downloads artifacts.

    A plain function stores no arrays, and an agent reports `success_rate`.
    """
    if results.description.is_function:
        return False
    complete = (record for record in results.search if record.state == "complete")
    return any("success_rate" in record.means() for record in complete)


def _has_array(details: Details, name: str, ndim: int) -> bool:
    arrays = details.arrays.get(name, [])
    return bool(arrays) and all(array.ndim == ndim and array.size for array in arrays)


def _has_curves(details: Details) -> bool:
    """Return whether every seed has each curve of CURVE_LABELS, with the same length."""
    for name in CURVE_LABELS:
        lengths = {len(curves.get(name, ())) for curves in details.curves}
        if len(lengths) != 1 or 0 in lengths:
            return False
    return True


def _select_trials(results: BaseResults) -> dict[str, int]:
    """Return trial numbers by label: the best of each method, or else the best overall."""
    description = results.description
    ranked = results.ranked
    for dimension in description.dimensions:
        if dimension.name == "method" and dimension.choices:
            for field in TASK_FIELDS:  # compare methods only on the best trial's task
                if field in description.searched:
                    ranked = ranked[ranked[field] == ranked[field].iloc[0]]
            best = {row["method"]: trial for trial, row in ranked[::-1].iterrows()}
            methods = map(to_cell, dimension.choices)
            return {str(method): best[method] for method in methods if method in best}
    records = {record.trial: record for record in results.search}
    trials = [*ranked.index[:TOP_TRIAL_COUNT], *ranked.index.intersection([results.baseline_trial])]
    return {description.get_trial_label(records[trial]): trial for trial in trials}


def draw_learning_curves(trials: Mapping[str, Details]) -> Figure:
    figure = Figure(figsize=(8, 3.3), layout="constrained")
    for axes, (curve, title) in zip(figure.subplots(1, 2), CURVE_LABELS.items(), strict=True):
        for (name, details), line_style in zip(
            trials.items(), style.cycle_line_styles(), strict=False
        ):
            steps = list(details.curves[0][curve])
            values = np.array([list(curves[curve].values()) for curves in details.curves])
            band = values.min(0), values.max(0)
            axes.fill_between(steps, *band, color=line_style["color"], alpha=0.15, linewidth=0)
            axes.plot(steps, values.mean(0), label=style.format_label(name), **line_style)
        axes.set(xlabel="environment steps", ylabel=title, ylim=(-0.02, 1.02))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_major_locator(MaxNLocator(5))
    style.add_legend(figure)
    return figure


def draw_mutual_information(trials: Mapping[str, Details]) -> Figure:
    figure = Figure(figsize=(8, 0.7 + 1.75 * len(trials)), layout="constrained")
    panels = figure.subplots(len(trials), squeeze=False)[:, 0]
    for axes, (name, details) in zip(panels, trials.items(), strict=True):
        names: Sequence[str] = details.arrays["factor_names"][0].tolist()
        information = details.arrays["mutual_information"][0].T
        image = axes.imshow(information, vmin=0, vmax=1, aspect="auto", interpolation="none")
        axes.set_yticks(range(len(names)), names, fontsize=min(8, 90 / len(names)))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_title(style.format_label(name), loc="left", fontsize=9)
    panels[-1].set_xlabel("latent dimension")
    figure.colorbar(image, ax=panels, label="share of the factor's entropy", aspect=40)
    return figure


def draw_masks(details: Details) -> Figure:
    figure = Figure(figsize=(8, 2.7), layout="constrained")
    masks = details.arrays["mask"][:MAX_MASK_COUNT]
    panels = figure.subplots(1, len(masks), squeeze=False)[0]
    for axes, mask in zip(panels, masks, strict=True):
        image = axes.imshow(mask, vmin=0, vmax=1, interpolation="none")
        axes.set(xlabel="parent", ylabel="factor")
        for plot_axis in axes.xaxis, axes.yaxis:
            plot_axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    figure.colorbar(image, ax=panels, label="probability that the gate is open")
    return figure


def draw_sparsity(results: BaseResults) -> Figure:
    (axis,) = (Axis(d) for d in results.description.dimensions if d.name == "mask_sparsity")
    table = results.table
    complete = table[(table["stage"] == "search") & (table["state"] == "complete")]
    means = complete.groupby(["trial", "mask_sparsity"], as_index=False)[SPARSITY_METRICS].mean()
    figure = Figure(figsize=(8, 2.6), layout="constrained")
    for axes, metric in zip(figure.subplots(1, 3), SPARSITY_METRICS, strict=True):
        style.configure_axis(axes, "x", axis)
        positions = axis.get_positions(means["mask_sparsity"])
        style.draw_markers(
            axes, "complete", positions, means[metric].to_numpy(), c=style.BLUE, s=18
        )
        axes.set(ylabel=metric, ylim=(0, None if metric == "mig" else 1))
    return figure
