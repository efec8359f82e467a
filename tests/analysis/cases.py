"""Small synthetic sweeps that cover the shapes which a report must handle."""

import itertools
import math

import numpy as np

from analysis.results import Results
from analysis.schema import Dimension, Failure, Objective, TrialRecord
from tests.fixtures.known_answers import create_record, create_spec

HOSTILE = r"""=<script>alert(1)</script> <b onerror="x">$\frac{ 50% & a_b | #1 'q' ~^[*]"""
RATE = Dimension(name="rate", kind="float", low=1e-4, high=1, log=True)
WIDTH = Dimension(name="width", kind="int", low=1, high=8, step=1)
DIVERGED = {"state": "failed", "failure": Failure(kind="diverged", reason="score is nan on seed 0")}


def create_random_search(function, trial_count=40, seed_count=3, noise=0.05, **spec_fields):
    """Return a random search over rate and width. `function` may return NaN or (score, state)."""
    rng = np.random.default_rng(0)
    records = []
    for trial in range(trial_count):
        params = {"rate": 10 ** rng.uniform(-4, 0), "width": int(rng.integers(1, 9))}
        score = function(math.log10(params["rate"]), params["width"])
        record_fields = {}
        if isinstance(score, tuple):
            score, state = score
            record_fields = {"state": state}
        elif math.isnan(score):
            record_fields = DIVERGED
        records.append(
            create_record(trial, params, score + rng.normal(0, noise, seed_count), **record_fields)
        )
    return Results(create_spec([RATE, WIDTH], seed_count, **spec_fields), records)


def compute_concave_score(log_rate, width):
    return -((log_rate + 2) ** 2) + width / 4


def compute_score_with_failures(log_rate, width):
    if log_rate > -0.8:
        return math.nan
    return (-9.0, "pruned") if width == 1 else compute_concave_score(log_rate, width)


def create_categorical_grid(seed_count=5):
    rng = np.random.default_rng(0)
    methods = {"plain": 0, "better": 1, "same": 0}
    tasks = {"easy": 2, "hard": 0}
    dimensions = [
        Dimension(name="method", kind="grid", choices=list(methods)),
        Dimension(name="task", kind="grid", choices=list(tasks)),
    ]
    records = [
        create_record(
            n, {"method": m, "task": t}, methods[m] + tasks[t] + rng.normal(0, 0.3, seed_count)
        )
        for n, (m, t) in enumerate(itertools.product(methods, tasks))
    ]
    return Results(
        create_spec(dimensions, seed_count, defaults={"method": "plain", "task": "easy"}), records
    )


def create_mixed_choice_grid():
    """Return a grid of mixed ints and floats, which pandas upcasts, and of tuple values."""
    dropouts = [0.5, 0, 0.1]
    layers = [(64,), (64, 64), None]
    dimensions = [
        Dimension(name="dropout", kind="grid", choices=dropouts),
        Dimension(name="layers", kind="grid", choices=layers),
    ]
    records = [
        create_record(
            n, {"dropout": d, "layers": sizes}, [3 * d + len(sizes or ()) + s / 9 for s in (0, 1)]
        )
        for n, (d, sizes) in enumerate(itertools.product(dropouts, layers))
    ]
    return Results(create_spec(dimensions, 2, defaults={"dropout": 0.0}), records)


def create_two_objective_search():
    rng = np.random.default_rng(0)
    objectives = [
        Objective(metric="score", direction="maximize"),
        Objective(metric="cost", direction="minimize"),
    ]
    records = [
        TrialRecord(
            trial=r.trial,
            params=r.params,
            seeds={
                seed: run | {"cost": r.params["width"] ** 2 + rng.normal()}
                for seed, run in r.seeds.items()
            },
        )
        for r in create_random_search(compute_concave_score).search
    ]
    return Results(create_spec([RATE, WIDTH], 3, objectives), records)


def create_hostile_results():
    metric = f"@{HOSTILE}"
    values = [HOSTILE, "+cmd", "_hidden", "plain", "名前", "-1+2", "a\nb"]
    description = create_spec(
        [Dimension(name=HOSTILE, kind="grid", choices=values)],
        seeds=2,
        objectives=[Objective(metric=metric, direction="maximize")],
        name=HOSTILE,
        fixed={"note": HOSTILE},
        command=["python", "my script.py"],
    )
    records = [
        TrialRecord(trial=n, params={HOSTILE: v}, seeds={s: {metric: -n - s / 3} for s in (0, 1)})
        for n, v in enumerate(values)
    ]
    return Results(description, records)
