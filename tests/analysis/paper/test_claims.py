import numpy as np
import pytest

from analysis.paper.claims import Check, _Comparisons
from analysis.paper.runs import Runs
from analysis.results import Results
from analysis.schema import Objective, SweepSpec, TrialRecord


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.5, np.inf, "holds"),
        (0.5, 3.5, "holds"),
        (0.8, np.inf, "within noise"),
        (-np.inf, 1, "within noise"),
        (-np.inf, 0.6, "does not hold"),
        (3.4, np.inf, "does not hold"),
    ],
)
def test_verdict_compares_both_interval_bounds(low, high, verdict):
    values = np.array([1, 1, 2, 3, 3])  # the interval is [0.76, 3.24]
    assert Check("", "", values, low, high).verdict == verdict


def test_checks_use_the_closest_comparator_paired_by_seed():
    seed_effects = {0: 0, 1: 50, 2: -70}
    records = [
        TrialRecord(
            trial=0,
            params={"method": method, "domain": "grid"},
            seeds={seed: {"x": level + effect} for seed, effect in seed_effects.items()},
        )
        for method, level in {"low": 1, "middle": 2, "high": 3}.items()
    ]
    objective = Objective(metric="x", direction="maximize")
    description = SweepSpec(
        name="", trainable="", dimensions=(), objectives=(objective,), seeds=(0, 1, 2), fixed={}
    )
    comparisons = _Comparisons(Runs(Results(description, records)), "domain", "x", ["grid"])
    checks = comparisons.check_lower("low", "high", "middle") + comparisons.check_lower(
        "middle", "high", "low"
    )
    checks += comparisons.check_higher("middle", "low", "high") + comparisons.check_equivalent(
        "low", "high"
    )
    assert [(check.quantity, check.verdict) for check in checks] == [
        ("low − middle", "holds"),
        ("middle − low", "does not hold"),
        ("middle − high", "does not hold"),
        ("low − high", "does not hold"),
    ]
