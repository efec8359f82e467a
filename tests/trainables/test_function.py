import pickle
import sys

import numpy as np
import pytest
import torch

from trainables.errors import CheckpointError
from trainables.function import FunctionTrainer
from trainables.generator import GeneratorTrainer, takes_checkpoint
from trainables.protocol import Member


def run_function(function, config=None):
    (outcome,) = FunctionTrainer(function, {}).train([Member(config or {}, 7)], "cpu")
    return outcome


def test_metrics_contain_only_scalar_numbers():
    report = {"a": np.float32(0.5), "b": torch.tensor(2.0), "c": True, "d": "3", "e": torch.ones(2)}
    assert run_function(lambda config, seed: report).metrics == {"a": 0.5, "b": 2.0, "c": 1.0}


def test_generator_outcome_has_curves_and_final_metrics():
    def train(config, seed):
        for step in range(3):
            yield {"loss": 3 - step} | ({"check": step} if step % 2 == 0 else {})
        return {"score": seed}

    outcome = run_function(train)
    assert outcome.metrics == {"loss": 1, "check": 2, "score": 7}
    assert outcome.curves == {"loss": {0: 3, 1: 2, 2: 1}, "check": {0: 0, 2: 2}}


def test_non_numeric_final_value_removes_the_metric():
    assert run_function(lambda config, seed: iter([{"score": 1}, {"score": None}])).metrics == {}


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda config, seed: config["missing"], "KeyError: 'missing'"),
        (lambda config, seed: sys.exit(3), "SystemExit: 3"),
        (lambda config, seed: 0.5, "expected a dict of metrics"),
        (lambda config, seed: None, "expected a dict of metrics"),
    ],
)
def test_outcome_error_contains_the_reason(function, reason):
    assert reason in run_function(function).error


def test_a_function_cannot_change_the_config_of_another_seed():
    def train(config, seed):
        config["layers"].append(seed)
        return {"depth": len(config["layers"])}

    config = {"layers": [1]}
    outcomes = FunctionTrainer(train, {}).train([Member(config, 0), Member(config, 1)], "cpu")
    assert [outcome.metrics for outcome in outcomes] == [{"depth": 2}] * 2


@pytest.mark.parametrize("fraction", [0.1, 0.3, 0.5, 1])
def test_generator_resumes_from_the_latest_yielded_checkpoint(fraction):
    def train(config, seed, checkpoint):
        completed_steps = checkpoint or []
        while len(completed_steps) < 10:
            completed_steps.append(len(completed_steps))
            yield {"sum": sum(completed_steps)} | (
                {} if len(completed_steps) % 3 else {"checkpoint": completed_steps}
            )
        return {"score": len(completed_steps)}

    trainer = GeneratorTrainer(train, {}, 10)
    member = Member({}, 0)
    first = trainer.start(member, "cpu")
    first.advance(fraction)
    second = trainer.start(member, "cpu", first.checkpoint())
    second.advance(1)
    assert [second.outcome()] == trainer.train([member], "cpu")


def test_intermediate_outcome_omits_scores_from_earlier_segments():
    trainer = GeneratorTrainer(lambda config, seed: iter([{"score": 1}, {}, {}]), {}, 3)
    run = trainer.start(Member({}, 0), "cpu")
    reported_metrics = []
    for fraction in 0.3, 0.6, 1:
        run.advance(fraction)
        reported_metrics.append(run.outcome().metrics)
    assert reported_metrics == [{"score": 1}, {}, {"score": 1}]


@pytest.mark.parametrize("extra_keys", [{}, {"python": "cpython-314"}])
def test_checkpoint_with_code_resumes_with_or_without_the_python_key(extra_keys):
    def train(config, seed, checkpoint):
        for step in range(checkpoint[0] if checkpoint else 0, 4):
            yield {"resumed": float(bool(checkpoint)), "checkpoint": (step + 1, lambda: 0)}

    trainer = GeneratorTrainer(train, {}, 4)
    old_run = trainer.start(Member({}, 0), "cpu")
    old_run.advance(0.5)
    progress, state = pickle.loads(old_run.checkpoint())
    new_run = trainer.start(Member({}, 0), "cpu", pickle.dumps((progress | extra_keys, state)))
    new_run.advance(1)
    assert new_run.outcome().curves["resumed"] == {0: 0, 1: 0, 2: 1, 3: 1}


def test_incompatible_checkpoint_raises_checkpoint_error():
    def train_old(config, seed, checkpoint):
        yield from ({"checkpoint": step} for step in range(1, 5))

    def train_new(config, seed, checkpoint):
        _, start_step = checkpoint or (None, 0)
        yield from ({"step": step} for step in range(start_step, 4))

    old_run = GeneratorTrainer(train_old, {}, 4).start(Member({}, 0), "cpu")
    old_run.advance(0.5)
    new_run = GeneratorTrainer(train_new, {}, 4).start(Member({}, 0), "cpu", old_run.checkpoint())
    with pytest.raises(CheckpointError, match="cannot unpack"):
        new_run.advance(1)


def test_annotations_are_left_unevaluated():
    def train(config: OnlyForTypeCheckers, seed):  # noqa: F821
        return {"score": 1}

    assert not takes_checkpoint(train)
    assert FunctionTrainer(train, {}).train([Member({}, 0)], "cpu")[0].metrics == {"score": 1}
