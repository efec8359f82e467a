import numpy as np
import pytest
from scipy import stats

from analysis import ablate
from tests.analysis import cases
from tests.fixtures.calibration import measure_ablation_rates
from tests.fixtures.known_answers import create_ablation_table


@pytest.fixture
def table():
    return create_ablation_table(np.random.default_rng(0), seed_count=8, stratum_count=3)


def test_estimates_match_independent_formulas(table):
    base, new = (rows["score"].to_numpy().reshape(3, 8) for _, rows in table.groupby("method"))
    shuffled = table.sample(frac=1, random_state=0)
    level = ablate(shuffled, "score", "method", "task", baseline="base").levels[1]
    assert level.mean.estimate == pytest.approx(new.mean())
    assert level.interquartile_mean.estimate == pytest.approx(np.sort(new, axis=None)[6:-6].mean())
    paired = stats.ttest_rel(new.mean(0), base.mean(0)).confidence_interval()
    assert level.difference == pytest.approx(((new - base).mean(), *paired), abs=0.02)
    probability = stats.mannwhitneyu(new, base, axis=1).statistic.mean() / 64
    assert level.improvement.estimate == pytest.approx(probability)
    minimized = ablate(table, "score", "method", "task", baseline="base", maximize=False).levels[1]
    assert minimized.improvement.estimate == pytest.approx(1 - probability)


@pytest.mark.parametrize(("seed_count", "stratum_count"), [(3, 3), (10, 3)])
def test_intervals_have_nominal_coverage(seed_count, stratum_count):
    assert all(
        0.90 <= rate <= 0.99
        for rate in measure_ablation_rates(seed_count, stratum_count, 300).values()
    )


def test_stratum_with_a_failed_level_is_excluded_for_all_levels(table):
    table.loc[(table["method"] == "new") & (table["task"] == 1), "state"] = "failed"
    ablation = ablate(table, "score", "method", "task")
    included_rows = table[(table["method"] == "base") & (table["task"] != 1)]
    assert ablation.stratum_count == 2
    assert ablation.levels[0].mean.estimate == pytest.approx(included_rows["score"].mean())


def test_missing_stratum_field_raises_value_error(table):
    with pytest.raises(ValueError, match="add that field to `strata`"):
        ablate(table, "score", "method")


def test_each_grid_field_is_ablated_against_the_default():
    by_method, by_task = cases.create_categorical_grid().ablations()
    assert (by_method.baseline, by_task.baseline) == ("plain", "easy")
    levels = {level.name: level for level in by_method.levels}
    assert levels["better"].difference.low > 0 and levels["plain"].difference is None
    assert levels["same"].difference.low < 0 < levels["same"].difference.high
    assert by_task.levels[1].improvement.estimate == 0 < by_task.levels[1].improvement.high
