"""Plot axes for scores. On a rank scale, positions are ranks and tick labels are scores."""

import numpy as np
from matplotlib.axis import Axis as PlotAxis

from analysis.stats.score_scale import ScoreScale
from analysis.tables import format_number

RANK_CAPTION = " Some scores are extreme, so they are spaced by rank."


def label_score_axis(
    plot_axis: PlotAxis, scale: ScoreScale, label: str, tick_count: int = 7
) -> None:
    """Label an axis on which `scale.transform_scores(scores)` is drawn. `label` is escaped text."""
    plot_axis.set_label_text(format_score_label(scale, label))
    if scale.is_ranked:
        plot_axis.set_ticks(*get_score_ticks(scale, tick_count))


def format_score_label(scale: ScoreScale, label: str) -> str:
    return f"{label} (rank scale)" if scale.is_ranked else label


def get_score_ticks(scale: ScoreScale, tick_count: int = 7) -> tuple[list[float], list[str]]:
    """Return the positions and labels of observed scores that are about evenly spaced."""
    assert scale.rank_scale
    scores = scale.rank_scale.scores
    ranks = scale.rank_scale.ranks
    targets, step = np.linspace(ranks[0], ranks[-1], tick_count, retstep=True)
    indices = np.abs(ranks - targets[:, None]).argmin(axis=1)
    indices = indices[np.abs(ranks[indices] - targets) < step / 4]  # so labels cannot overlap
    return ranks[indices].tolist(), [format_number(score) for score in scores[indices]]
