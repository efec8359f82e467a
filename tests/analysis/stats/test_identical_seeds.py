"""Scores that are the same on all seeds give no interval."""

import html
import re

import numpy as np
import pytest

from analysis import ablate, summary
from analysis.figures import comparisons
from analysis.report.builder import write_report
from analysis.results import Results
from analysis.schema import Objective, TrialRecord
from tests.analysis import cases
from tests.analysis.stats.test_confirmation import CONFIRMATION_FIELDS, X_DIMENSION
from tests.analysis.stats.test_extreme_scores import map_scores
from tests.fixtures.known_answers import create_record, create_spec


def run_sweep(train, defaults=True, seed_count=3):
    """Search x from 0 to 9 with train(x, seed), and confirm the finalists on 10 seeds."""
    description = create_spec([X_DIMENSION], seed_count, defaults={"x": 0} if defaults else {})
    search = [
        create_record(x, {"x": x}, [train(x, s) for s in range(seed_count)]) for x in range(10)
    ]
    finalists = Results(description, search).finalists() + ([0] if defaults else [])
    confirmed = [
        create_record(x, {"x": x}, [train(x, s) for s in range(1000, 1010)], **CONFIRMATION_FIELDS)
        for x in finalists
    ]
    return Results(description, search + confirmed)


def train_with_hard_coded_seed(x, seed):
    return 100 + 10 * np.random.default_rng([42, 9 - x]).normal()


@pytest.mark.parametrize("rounding_error", [0, 1e-15, 1e-7])
@pytest.mark.parametrize(("defaults", "seed_count"), [(True, 3), (False, 3), (True, 1)])
def test_a_hard_coded_seed_gives_no_interval(rounding_error, defaults, seed_count):
    def train(x, seed):
        return train_with_hard_coded_seed(x, seed) * (1 + rounding_error * (seed % 3))

    results = run_sweep(train, defaults, seed_count)
    text = " ".join(
        summary.format_verdict(results) + summary.format_findings(results, results.objective())
    )
    text += summary.build_standings_table(results).markdown()
    assert "identical scores, so the function ignores its seed or is deterministic" in text
    assert not re.search(r"fresh|95%|\[|seed noise|overstated|depends on", text)
    (verdict,) = results.verdicts
    assert verdict.wins and verdict.gain.low == verdict.gain.estimate == verdict.gain.high
    assert verdict.overstatement == pytest.approx(0, abs=1e-4)


def test_the_report_of_a_deterministic_function_makes_no_claim_about_seeds(tmp_path):
    results = run_sweep(lambda x, seed: -((x - 4) ** 2))
    page = html.unescape(re.sub(r'src="[^"]*"', "", write_report(results, tmp_path).read_text()))
    assert "Trial 4 (x=4) scores 0 in score, 16 better than the defaults." in page
    assert "score depends on: x" in page
    assert not re.search("fresh|95% (bootstrap )?interval|seed noise|<td>seeds", page)
    (legend,) = comparisons.draw_confirmation(results, results.objective()).legends
    assert [text.get_text() for text in legend.texts] == ["in confirmation", "in the search"]


def test_an_ablation_of_identical_seeds_has_no_intervals():
    results = map_scores(cases.create_categorical_grid(), lambda score, trial, seed: 0.1 * trial**2)
    for ablation in [*results.ablations(), ablate(results.table, "score", "method", "task")]:
        assert ablation.seed_independent and "[" not in ablation.table().markdown()
        assert all(line.endswith(",,") for line in ablation.table().csv().splitlines()[1:])


def test_constant_finalist_score_keeps_the_gain_interval():
    results = run_sweep(lambda x, seed: 1.0 if x else 0.2 * (seed % 4))
    assert re.search(
        r"beats the defaults .* \(95% interval, 10 fresh", summary.format_verdict(results)[0]
    )
    assert "identical" not in " ".join(summary.format_verdict(results))


@pytest.mark.parametrize(
    "train",
    [
        lambda x, seed: x / 9 + np.random.default_rng(seed).normal(),
        lambda x, seed: 0.0 if x == 0 else 1.0 if x > 5 else seed % 2 / 2,
    ],
    ids=["additive seed offset", "only the finalists are constant"],
)
def test_a_gain_without_variance_wins_without_an_interval(train):
    results = run_sweep(train)
    assert results.verdicts[0].wins and not results.verdicts[0].seed_independent
    (line,) = summary.format_verdict(results)
    assert line.endswith("beats the defaults on score by 1 on each of 10 fresh seeds.")


def test_small_variation_on_a_large_offset_is_not_rounding_error():
    results = run_sweep(lambda x, seed: 1e9 + 3 * x + np.random.default_rng([x, seed]).normal())
    assert results.verdicts[0].gain.has_width and results.verdicts[0].score.has_width


def test_one_constant_objective_does_not_mean_that_the_seed_is_ignored():
    objectives = [Objective(metric=metric, direction="maximize") for metric in ("score", "size")]
    records = [
        TrialRecord(
            trial=x, params={"x": x}, seeds={s: {"score": x + s, "size": x} for s in (0, 1)}
        )
        for x in range(3)
    ]
    text = " ".join(
        summary.format_verdict(Results(create_spec([X_DIMENSION], 2, objectives), records))
    )
    assert "identical scores in size" in text and "ignores its seed" not in text
