"""Agent figures are selected by a sweep's curves, arrays and fields, and not by its trainable."""

import numpy as np
import pytest

from analysis.details import Details
from analysis.figures.representations import draw_plots, render_episode_gif
from analysis.results import Results
from analysis.schema import Dimension, TrialRecord
from tests.fixtures.known_answers import create_spec

CURVES = {"training_success": {0: 0.0, 10: 1.0}, "training_return": {0: 0.0, 10: 0.9}}
INFORMATION = {"mutual_information": [np.eye(2)], "factor_names": [np.array(["x", "y"])]}


def create_results(load_details, metrics=("success_rate",), is_function=False):
    dimension = Dimension(name="mask_sparsity", kind="grid", choices=[0, 1])
    spec = create_spec([dimension], trainable="custom_agent", is_function=is_function)
    seeds = {0: dict.fromkeys(["score", *metrics], 0.5)}
    records = [TrialRecord(trial=n, params={"mask_sparsity": n}, seeds=seeds) for n in (0, 1)]
    return Results(spec, records, load_details)


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        (Details(), []),
        (Details([CURVES]), ["learning_curves"]),
        (Details([{"loss": {0: 1.0}}], INFORMATION), ["mutual_information"]),
        (Details([], {"mask": [np.eye(2)]}), ["mask"]),
        (Details([], {"mask": [np.ones(2)], "episode": [np.ones(2)]}), []),
    ],
)
def test_plots_depend_on_curves_and_arrays(details, expected):
    results = create_results(lambda trial: details)
    assert [plot.name for plot in draw_plots(results)] == expected
    assert render_episode_gif(results) is None


def test_sparsity_plot_depends_on_field_and_metrics():
    results = create_results(lambda trial: Details(), ["success_rate", "mask_density", "mig"])
    assert [plot.name for plot in draw_plots(results)] == ["sparsity"]


def test_episode_array_is_rendered_as_gif():
    details = Details([], {"episode": [np.zeros((2, 4, 4, 3), np.uint8)]})
    assert render_episode_gif(create_results(lambda trial: details)).startswith(b"GIF")


@pytest.mark.parametrize("options", [{"is_function": True}, {"metrics": ["loss"]}])
def test_no_artifacts_are_downloaded_for_functions_or_without_success_rate(options):
    results = create_results(lambda trial: pytest.fail("Details were loaded."), **options)
    assert not list(draw_plots(results))
    assert render_episode_gif(results) is None
