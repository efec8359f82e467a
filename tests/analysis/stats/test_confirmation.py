import numpy as np
import pytest
from scipy import stats

from analysis import summary
from analysis.results import Results
from analysis.schema import Dimension, Objective
from tests.analysis import cases
from tests.fixtures.calibration import measure_confirmation_rates
from tests.fixtures.known_answers import create_record, create_spec

X_DIMENSION = Dimension(name="x", kind="int", low=0, high=9, step=1)
CONFIRMATION_FIELDS = {"stage": "confirm", "first_seed": 1000}
DEFAULTS = np.array([1.0, 5, 3, 8, 2])


def create_confirmed_results(finalist, direction="maximize", **record_fields):
    objectives = [Objective(metric="score", direction=direction)]
    description = create_spec([X_DIMENSION], objectives=objectives, defaults={"x": 0})
    search = [create_record(0, {"x": 0}, [3]), create_record(1, {"x": 1}, [7])]
    confirmation_records = [
        create_record(1, {"x": 1}, finalist, **CONFIRMATION_FIELDS, **record_fields),
        create_record(0, {"x": 0}, DEFAULTS, **CONFIRMATION_FIELDS),
    ]
    return Results(description, search + confirmation_records)


def test_with_one_finalist_the_gain_has_the_paired_t_interval():
    finalist = DEFAULTS + np.array([1, 1.5, 0.5, 1.2, 0.8])
    results = create_confirmed_results(finalist)
    (verdict,) = results.verdicts
    expected = stats.ttest_rel(finalist, DEFAULTS).confidence_interval()
    assert verdict.gain == pytest.approx((1, *expected))
    assert verdict.wins and verdict.overstatement == pytest.approx(3)
    assert summary.format_verdict(results)[0].startswith(
        "Trial 1 (x=1) beats the defaults on score by 1 ["
    )
    assert summary.format_verdict(results)[1].endswith("at 4, which overstated it by 3.")


@pytest.mark.parametrize("finalist", [DEFAULTS, DEFAULTS + np.array([1, 2, 1, 1, 2])])
def test_defaults_are_best_if_no_finalist_beats_them(finalist):
    results = create_confirmed_results(finalist, "minimize")
    assert summary.format_verdict(results)[0].startswith("Nothing beats the defaults")
    assert results.best.trial == 0


def test_a_finalist_that_fails_on_a_fresh_seed_cannot_win():
    results = create_confirmed_results([9, 9, 9, 9, np.nan], **cases.DIVERGED)
    assert results.best.trial == 0
    assert "no winner" in summary.format_verdict(results)[0]


@pytest.mark.parametrize("defaults", [True, False])
def test_false_positive_rate_on_pure_noise_is_low(defaults):
    assert measure_confirmation_rates(np.zeros(16), 300, defaults)["winner declared"] <= 0.07


def test_intervals_have_nominal_coverage_after_selection():
    rates = measure_confirmation_rates(np.linspace(0, 1, 16), 1000)
    assert 0.90 <= rates["gain covered"] <= 0.99
    assert 0.90 <= rates["score covered"] <= 0.99


def test_finalists_are_selected_from_the_pareto_front():
    results = cases.create_two_objective_search()
    points = results.ranked[["score", "cost"]]
    is_dominated = [((points.score > s) & (points.cost < c)).any() for s, c in points.to_numpy()]
    assert list(results.pareto.index) == list(points.index[~np.array(is_dominated)])
    assert results.finalists()[:2] == [points.score.idxmax(), points.cost.idxmin()]
    assert len(results.finalists()) == 4 and set(results.finalists()) <= set(results.pareto.index)
