"""Exploded losses and other extreme scores in sensitivity, confirmation, ablations and figures."""

import html

import numpy as np
import pytest

from analysis import ablate, summary
from analysis.figures import comparisons, effects, search
from analysis.report.builder import write_report
from analysis.results import Results
from analysis.schema import Objective
from analysis.stats.outliers import find_extreme_scores
from tests.analysis import cases
from tests.analysis.stats.test_confirmation import CONFIRMATION_FIELDS, X_DIMENSION
from tests.fixtures import known_answers

MINIMIZE = [Objective(metric="score", direction="minimize")]


def map_scores(results, function, **description_fields):
    """Return `results` with each score replaced by function(score, trial, seed)."""
    records = [
        known_answers.create_record(
            r.trial, r.params, [function(run["score"], r.trial, s) for s, run in r.seeds.items()]
        )
        for r in results.search
    ]
    return Results(results.description.model_copy(update=description_fields), records)


def get_significant_fields(results):
    return {name for name, effect in results.sensitivity().effects.items() if effect.matters}


@pytest.mark.parametrize("sign", [1, -1], ids=["maximize negative loss", "minimize loss"])
def test_exploding_losses_are_analysed_on_ranks(sign):
    results, _ = known_answers.create_exploding_sweep(48, "random", seed=0)
    if sign < 0:
        results = map_scores(results, lambda score, *_: -score, objectives=MINIMIZE)
    assert "rate" in get_significant_fields(results) and "inert" not in get_significant_fields(
        results
    )
    assert results.sensitivity().seeds.estimate < 0.3
    assert (
        "estimated on ranks, because score ranges from"
        in summary.format_findings(results, results.objective())[1]
    )
    assert results.sensitivity().table().header[1] == "share of variance of ranks"


@pytest.mark.parametrize("value", [-1e300, -1e24, -100, 1e24])
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_one_extreme_run_is_reported_and_leaves_the_shares_unchanged(value):
    clean = cases.create_random_search(cases.compute_concave_score, trial_count=24)
    results = map_scores(clean, lambda score, *run: value if run == (5, 1) else score)
    expected, actual = (dict(r.sensitivity().shares()) for r in (clean, results))
    for name, share in expected.items():
        assert actual[name].estimate == pytest.approx(share.estimate, abs=0.02)
    assert results.sensitivity().omitted_runs == [(5, value)]
    assert "without the extreme runs" in summary.format_findings(results, results.objective())[1]


@pytest.mark.parametrize("direction", [1, -1])
def test_scores_over_many_orders_of_magnitude_keep_their_effects(direction):
    clean = cases.create_random_search(cases.compute_concave_score)
    results = map_scores(clean, lambda score, *_: direction * 10 ** (5 * direction * score))
    assert results.sensitivity().score_scale.is_ranked
    assert get_significant_fields(results) == {"rate", "width"}


def test_ordinary_distributions_have_no_extreme_scores():
    rng = np.random.default_rng(0)
    succeeded = rng.random(96) < 0.6
    for scores in [
        rng.normal(size=96),
        -rng.exponential(size=96),
        (rng.random(96) < 0.03).astype(float),
        np.where(succeeded, rng.normal(0.97, 0.003, 96), 0.1),
        np.where(succeeded, 500, rng.uniform(9, 500, 96)),
    ]:
        assert not find_extreme_scores(scores).any()


def confirm_losses(finalist, defaults):
    description = known_answers.create_spec([X_DIMENSION], objectives=MINIMIZE, defaults={"x": 0})
    records = [
        known_answers.create_record(0, {"x": 0}, [2]),
        known_answers.create_record(1, {"x": 1}, [1]),
    ]
    records += [
        known_answers.create_record(n, {"x": n}, s, **CONFIRMATION_FIELDS)
        for n, s in enumerate([defaults, finalist])
    ]
    return Results(description, records)


LOW_LOSSES = np.random.default_rng(0).normal(1, 0.1, 10)
HIGH_LOSSES = np.random.default_rng(1).normal(2, 0.1, 10)


@pytest.mark.parametrize(
    "exploded",
    [[30], [1e24], [1e300], [1e3, 1e9, 1e24], np.logspace(3, 24, 6), np.logspace(10, 28, 10)],
    ids=lambda losses: f"{len(losses)} up to {losses[-1]:g}",
)
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_defaults_that_explode_on_fresh_seeds_lose(exploded):
    results = confirm_losses(LOW_LOSSES, np.r_[exploded, HIGH_LOSSES[len(exploded) :]])
    (verdict,) = results.verdicts
    assert verdict.wins and verdict.clipped_seed_count and results.best.trial == 1
    text = " ".join(summary.format_verdict(results))
    assert "beats the defaults on score by at least" in text
    assert max(exploded) < 100 or f"extreme on {len(exploded)} of 10 fresh seeds" in text
    assert "on 10 of 10 fresh seeds. The gain is clipped to" in text


def test_exploded_finalist_does_not_win_and_is_reported():
    results = confirm_losses(np.r_[1e24, LOW_LOSSES[1:]], HIGH_LOSSES)
    assert not results.verdicts[0].wins and results.best.trial == 0
    text = " ".join(summary.format_verdict(results))
    assert "For trial 1, score is extreme on 1 of 10 fresh seeds: it reaches 1e+24" in text
    assert "better than the defaults on 9 of 10" in text


def test_one_explosion_of_otherwise_equal_defaults_is_no_win():
    results = confirm_losses(LOW_LOSSES, np.r_[1e24, LOW_LOSSES[:0:-1]])
    assert not results.verdicts[0].wins
    assert summary.format_verdict(results)[0].startswith(
        "No finalist consistently beats the defaults"
    )


@pytest.mark.parametrize("method", ["base", "new"])
@pytest.mark.parametrize("value", [-1e24, -1e300])
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_one_exploded_run_does_not_hide_an_ablations_difference(method, value):
    table = known_answers.create_ablation_table(
        np.random.default_rng(0), seed_count=5, stratum_count=3, gain=3
    )
    assert not ablate(table, "score", "method", "task").has_clipped_differences
    table.loc[table.index[table["method"] == method][0], "score"] = value
    ablation = ablate(table, "score", "method", "task")
    _, low, high = ablation.levels[1].clipped_difference
    assert 0 < low < 3 < high < 6
    assert [level.extreme_run_count for level in ablation.levels] == [
        method == "base",
        method == "new",
    ]
    assert all(abs(level.interquartile_mean.low) < 10 for level in ablation.levels)
    assert "clipped" in ablation.table().header[-1]


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_report_of_an_exploded_grid_explains_clipping(tmp_path):
    results = map_scores(
        cases.create_categorical_grid(), lambda score, *run: -1e24 if run == (0, 1) else score
    )
    page = html.unescape(write_report(results, tmp_path).read_text())
    assert "depends on: task, method" in page and "spaced by rank" in page
    assert "counts each extreme paired difference as the largest ordinary one" in page


@pytest.mark.parametrize("state", ["complete", "pruned"])
def test_one_exploded_trial_does_not_flatten_axes_or_colours(state):
    clean = cases.create_random_search(cases.compute_concave_score, trial_count=24)
    exploded = known_answers.create_record(24, {"rate": 1.0, "width": 1}, [-1e24] * 3, state=state)
    results = Results(clean.description, [*clean.records, exploded])
    (axes,) = search.draw_best_so_far(results, results.objective()).axes
    heights = axes.collections[0].get_offsets()[:24, 1]
    assert np.ptp(heights) > 0.5 * np.ptp(axes.get_ylim())
    assert axes.get_ylabel() == "score (rank scale)"
    assert axes.get_yticklabels()[0].get_text() == "-1e+24"
    landscape = effects.draw_landscape(
        results, results.objective(), *results.sensitivity().surrogate.axes
    )
    dots = landscape.axes[0].collections[1]
    assert np.ptp(dots.norm(dots.get_array()[:24])) > 0.5


def test_the_confirmation_figure_separates_the_finalist_from_exploded_defaults():
    results = confirm_losses(LOW_LOSSES, np.r_[1e24, HIGH_LOSSES[1:]])
    (axes,) = comparisons.draw_confirmation(results, results.objective()).axes
    finalist, defaults = axes.collections[0].get_offsets().data[:, 0].reshape(2, 10)
    assert np.median(defaults) - np.median(finalist) > 0.3 * np.ptp(axes.get_xlim())
