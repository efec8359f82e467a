import numpy as np
import pytest
from scipy import optimize

from analysis.results import Results
from analysis.schema import Dimension, Objective
from analysis.stats.axes import Axis
from analysis.stats.kernel import Kernel, _compute_negative_log_likelihood
from analysis.summary import format_findings
from tests.analysis import cases
from tests.analysis.cases import compute_concave_score, create_random_search
from tests.fixtures import known_answers
from tests.fixtures.calibration import measure_sensitivity_rates


@pytest.mark.parametrize("sampler", ["random", "tpe"])
@pytest.mark.parametrize(("seed_count", "noise"), [(1, 0), (3, 1)])
def test_ishigami_shares_match_the_analytic_values(sampler, seed_count, noise):
    results, expected = known_answers.create_ishigami_sweep(
        200, sampler, seed=0, seed_count=seed_count, noise=noise
    )
    sensitivity = results.sensitivity()
    shares = dict(sensitivity.shares())
    assert {name: shares[name].estimate for name in expected} == pytest.approx(expected, abs=0.1)
    # x3 acts only together with x1.
    assert {name for name, e in sensitivity.effects.items() if e.matters} == {"x1", "x2", "x3"}
    assert ("x1", "x3") in sensitivity.pairs[:2]


def test_intervals_and_bands_have_nominal_coverage():
    rates = measure_sensitivity_rates(
        known_answers.create_ishigami_sweep, 40, trial_count=64, sampler="tpe"
    )
    assert 0.90 <= rates["shares covered"] <= 0.99
    assert 0.90 <= rates["bands covered"] <= 0.99


def test_correlated_seed_noise_is_attributed_to_seeds():
    rates = measure_sensitivity_rates(
        known_answers.create_correlated_noise_sweep, 40, trial_count=40, sampler="random"
    )
    assert rates["inert said to matter"] <= 0.1
    assert rates["shares covered"] >= 0.9


def test_a_large_offset_per_seed_hides_no_effect():
    rng = np.random.default_rng(0)
    dimensions = [Dimension(name=name, kind="float", low=0, high=1) for name in "xy"]
    results = known_answers.run_search(
        lambda p: p["x"] + 3 * np.arange(3) + rng.normal(0, 0.02, 3), dimensions, 40, "random", 0
    )
    assert [effect.matters for effect in results.sensitivity().effects.values()] == [True, False]


def test_log_scale_effect_ignores_failed_and_pruned_trials():
    effect = (
        create_random_search(cases.compute_score_with_failures, trial_count=80)
        .sensitivity()
        .effects["rate"]
    )
    is_stable = effect.positions < 0.1
    expected = compute_concave_score(np.log10(effect.positions[is_stable]), width=4.5)
    np.testing.assert_allclose(effect.mean[is_stable], expected, atol=0.15)


@pytest.mark.parametrize(
    ("function", "direction", "edges"),
    [
        (compute_concave_score, "maximize", {"rate": None, "width": "upper"}),
        (lambda rate, width: rate + (width - 4) ** 2, "minimize", {"rate": "lower", "width": None}),
        (lambda rate, width: rate, "maximize", {"rate": "upper", "width": None}),
    ],
)
def test_an_optimum_at_the_edge_is_flagged_if_the_parameter_matters(function, direction, edges):
    results = create_random_search(
        function, objectives=[Objective(metric="score", direction=direction)]
    )
    assert {name: e.edge for name, e in results.sensitivity().effects.items()} == edges


@pytest.mark.parametrize(("winner_trial", "is_reported"), [(0, True), (19, False)])
def test_edge_is_not_reported_if_the_confirmed_winner_is_at_the_other_end(
    winner_trial, is_reported
):
    spec = known_answers.create_spec([Dimension(name="x", kind="float", low=0, high=1)], 2)
    records = [known_answers.create_record(n, {"x": n / 19}, [-n, 0.1 - n]) for n in range(20)]
    winner = records[winner_trial]
    records.append(
        known_answers.create_record(winner.trial, winner.params, [1, 2], 1000, stage="confirm")
    )
    findings = format_findings(Results(spec, records), spec.objectives[0])
    assert any("lower edge" in line for line in findings) == is_reported


def test_plateau_that_reaches_an_edge_is_not_flagged():
    rng = np.random.default_rng(0)
    flagged_count = 0
    for _ in range(20):
        rates = rng.uniform(0.15, 1, 30)  # none near the edge
        scores = rng.normal(-np.square((rates - 0.6).clip(0))[:, None], 0.005, (30, 3))
        records = [known_answers.create_record(n, {"x": x}, scores[n]) for n, x in enumerate(rates)]
        description = known_answers.create_spec(
            [Dimension(name="x", kind="float", low=0, high=1)], 3
        )
        flagged_count += Results(description, records).sensitivity().effects["x"].edge is not None
    assert flagged_count <= 1


def test_likelihood_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    dimensions = cases.RATE, cases.WIDTH, Dimension(name="c", kind="choice", choices=["a", "b"])
    axes = [Axis(dimension) for dimension in dimensions]
    points = np.column_stack([axis.snap_to_values(rng.random(20)) for axis in axes])
    values = rng.normal(size=(20, 2))
    log_parameters = rng.normal(-1, 0.5, 11)

    def compute_loss(log_parameters):
        return _compute_negative_log_likelihood(
            Kernel.from_log_parameters(axes, log_parameters), points, values, 0.1 * np.eye(20)
        )

    numeric = optimize.approx_fprime(
        log_parameters, lambda log_parameters: compute_loss(log_parameters)[0], 1e-6
    )
    np.testing.assert_allclose(compute_loss(log_parameters)[1], numeric, atol=1e-3)


def test_64_fields_of_which_one_lists_1000_values_are_analysed():
    dimensions = [Dimension(name=f"x{i}", kind="float", low=0, high=1) for i in range(62)]
    dimensions.append(Dimension(name="name", kind="choice", choices=[f"v{i}" for i in range(1000)]))
    dimensions.append(Dimension(name="count", kind="choice", choices=range(1000)))
    rng = np.random.default_rng(0)
    axes = [Axis(dimension) for dimension in dimensions]
    records = []
    for trial in range(48):
        params = {axis.name: axis.get_value_at(rng.random()) for axis in axes}
        score = params["x1"] + params["count"] / 1000 + rng.normal(0, 0.05)
        records.append(known_answers.create_record(trial, params, [score]))
    effects = Results(known_answers.create_spec(dimensions), records).sensitivity().effects
    assert {name for name, effect in effects.items() if effect.matters} == {"x1", "count"}


def test_separate_draws_per_axis_agree_with_joint_draws(monkeypatch):
    expected = dict(cases.create_mixed_choice_grid().sensitivity().shares())
    monkeypatch.setattr("analysis.stats.surrogate.MAX_JOINT_NODES", 0)
    for name, share in cases.create_mixed_choice_grid().sensitivity().shares():
        assert share == pytest.approx(expected[name], abs=0.03)


def test_pair_variances_match_the_interaction_on_the_grid_of_nodes():
    for results in (
        create_random_search(lambda rate, width: rate * width, trial_count=70),
        cases.create_categorical_grid(),
    ):
        surrogate = results.sensitivity().surrogate
        _, interaction = surrogate.predict_pair(0, 1, *(axis.nodes for axis in surrogate.axes))
        expected = np.square(interaction / surrogate.scale).mean()
        assert surrogate.compute_pair_variances()[0, 1] == pytest.approx(expected, rel=1e-5)


def test_missing_sensitivity_is_explained(monkeypatch):
    def raise_error(*args):
        raise np.linalg.LinAlgError("not positive definite")

    assert (
        create_random_search(compute_concave_score, trial_count=5)
        .explain_missing_sensitivity()
        .endswith("this sweep has 5.")
    )
    assert (
        "the same score"
        in create_random_search(lambda *_: 1.0, noise=0).explain_missing_sensitivity()
    )
    monkeypatch.setattr("analysis.stats.sensitivity.Surrogate", raise_error)
    assert create_random_search(compute_concave_score).sensitivity() is None
    assert (
        "failed: not positive definite"
        in create_random_search(compute_concave_score).explain_missing_sensitivity()
    )
