"""What a rerun refuses and what it retries, after the code, the timeout or latentsweep changed."""

import sys
from functools import partial

import pytest
from ray import tune

import analysis
from analysis.schema import Failure, TrialRecord
from sweeps.engine.storage.resume import select_retries
from sweeps.engine.storage.store import Store
from tests.support import run_command
from tests.sweeps.engine.storage.in_process import (
    NAME,
    create_plan,
    open_search,
    read_results,
    read_snapshot,
    rewrite_as_legacy,
    run_stages,
    train_parabola,
)
from trainables.errors import BadInput
from trainables.protocol import Checkpoint, Outcome, Trainer

SCRIPT = """
from ray import tune
from sweeps import Sweep

PEAK = {peak}

def train(config, seed):
    return {{"score": 0.001 * (seed % 3) * config["x"] - (config["x"] - PEAK) ** 2}}

space = {{"x": tune.grid_search([0.2, 0.8])}}
Sweep(name="peak", trainable=train, space=space, maximize="score", seeds=1, confirm_seeds=3).main()
"""


def create_peak_plan(peak, **arguments):
    return create_plan(trainable=partial(train_parabola, peak=peak), **arguments)


def train_until_limit(config, seed, limit):
    if config["x"] > limit:
        raise ValueError("x is above the limit")
    return {"score": config["x"]}


def train_in_steps(config, seed, checkpoint=None, scale=1):
    for step in range(10):
        yield {"score": scale * step}


def train_other_model(config, seed, peak):
    return {"score": 100 - abs(config["x"] - peak)}


def test_changed_constant_is_refused_until_the_change_is_accepted(tmp_path):
    script = tmp_path / "peak.py"
    script.write_text(SCRIPT.format(peak=0.2))
    assert "(x=0.2) beats" in run_command(sys.executable, script, cwd=tmp_path).stdout
    script.write_text(SCRIPT.format(peak=0.75))
    message = run_command(sys.executable, script, cwd=tmp_path, status=2).stderr
    assert all(text in message for text in ("PEAK", "--name", "--accept-code-change"))

    output = run_command(sys.executable, script, "--accept-code-change", cwd=tmp_path).stdout
    assert "(x=0.8) beats" in output
    (change,) = analysis.load("peak", tmp_path).description.code_changes
    assert "PEAK" in change.changes[0] and change.finished_trial_count == 2


@pytest.mark.parametrize(
    ("trainable", "message"),
    [
        (partial(train_other_model, peak=0.2), "train_other_model"),
        (partial(train_parabola, peak=0.8), r"(?s)different code.*peak"),
    ],
)
def test_partial_of_another_function_or_argument_is_refused(tmp_path, trainable, message):
    expected = run_stages(tmp_path, create_peak_plan(0.2))
    with pytest.raises(BadInput, match=message):
        run_stages(tmp_path, create_plan(trainable=trainable))
    assert run_stages(tmp_path, create_peak_plan(0.2)).records == expected.records


def test_accepted_change_reruns_confirmation_and_survives_a_database_rebuild(tmp_path):
    before = run_stages(tmp_path, create_peak_plan(0.3))
    accepted = run_stages(tmp_path, create_peak_plan(0.5, accept_code_change=True, confirm_seeds=0))
    assert accepted.search == before.search
    assert not accepted.confirmed and not read_results(tmp_path).confirmed

    Store(tmp_path).get_directory(NAME).study.unlink()
    with pytest.raises(BadInput, match="different code"):
        run_stages(tmp_path, create_peak_plan(0.3))
    after = run_stages(tmp_path, create_peak_plan(0.5))
    assert (after.best.params, list(after.best.seeds)) == ({"x": 0.5}, [2000, 2001, 2002])
    assert [change.finished_trial_count for change in after.description.code_changes] == [5]
    assert read_results(tmp_path).description.code_changes == after.description.code_changes


def test_accepted_change_retries_failed_trials(tmp_path):
    def run_with_limit(limit, **arguments):
        trainable = partial(train_until_limit, limit=limit)
        return run_stages(tmp_path, create_plan(trainable=trainable, **arguments))

    assert run_with_limit(0).ranked.empty
    fixed = run_with_limit(0.5)  # nothing had succeeded, so this needs no flag
    assert len(fixed.ranked) == 3 and not fixed.description.code_changes
    accepted = run_with_limit(1, accept_code_change=True)
    assert len(accepted.ranked) == 5
    assert accepted.description.code_changes[0].finished_trial_count == 3


@pytest.mark.parametrize("is_external", [False, True])
def test_accepted_change_discards_checkpoints(tmp_path, is_external):
    def create_steps_plan(scale, **arguments):
        checkpoints = str(tmp_path / "external") if is_external else None
        trainable = partial(train_in_steps, scale=scale)
        return create_plan(trainable=trainable, steps=10, checkpoints=checkpoints, **arguments)

    def read_checkpoint(plan):
        with open_search(tmp_path, plan) as manager:
            return manager.load_checkpoint(*manager.assign_population(1))

    checkpoint = Checkpoint(1, {0: b"state"})
    with open_search(tmp_path, create_steps_plan(1)) as manager:
        (number,) = manager.assign_population(1)
        manager.record_segment(number, checkpoint, {0: Outcome({"score": 1})}, 1)
    with pytest.raises(BadInput, match="different code"):
        read_checkpoint(create_steps_plan(2))
    assert read_checkpoint(create_steps_plan(1, accept_code_change=True)) == checkpoint
    assert read_checkpoint(create_steps_plan(2, accept_code_change=True)) is None


def test_legacy_sweep_of_a_partial_resumes_and_adopts_a_fingerprint(tmp_path):
    expected = run_stages(tmp_path, create_peak_plan(0.2))
    rewrite_as_legacy(tmp_path, trainable="partial")
    assert repr(run_stages(tmp_path, create_peak_plan(0.2))) == repr(expected)
    assert read_snapshot(tmp_path).confirmations == ["confirm-1"]
    with pytest.raises(BadInput, match="different code"):
        run_stages(tmp_path, create_peak_plan(0.8))


class InteractingTrainer(Trainer):
    """Only the combination of a=1 and b=1 changes `weight`."""

    defaults = {"a": 0, "b": 0, "weight": 0}  # noqa: RUF012

    def resolve(self, settings):
        config = self.defaults | dict(settings)
        return config | {"weight": config["a"] * config["b"]}

    def train(self, members, device):
        return [Outcome({"score": member.config["weight"]}) for member in members]


@pytest.mark.parametrize("has_checkpoint_only", [False, True])
def test_legacy_trials_with_a_wrong_config_are_refused(tmp_path, has_checkpoint_only):
    space = {"a": tune.grid_search([0, 1]), "b": tune.grid_search([0, 1])}
    plan = create_plan(trainable=InteractingTrainer(), space=space)
    with open_search(tmp_path, plan) as manager:
        population = manager.assign_population(4)
        (affected,) = [
            number for number, config in population.items() if config["a"] and config["b"]
        ]
        for number in population.keys() - {affected}:
            manager.record_outcomes(number, {0: Outcome({"score": 0})}, 1, 2)
    rewrite_as_legacy(tmp_path)
    with open_search(tmp_path, plan) as manager:  # the finished trials had the right config
        assert list(manager.assign_population(4)) == [affected]
        if has_checkpoint_only:
            params = {"a": 1, "b": 1}
            manager.stage.checkpoints.write_checkpoint(
                affected, params, Checkpoint(1, {0: b"state"})
            )
        else:
            manager.record_outcomes(affected, {0: Outcome({"score": 0})}, 1, 2)
    rewrite_as_legacy(tmp_path)
    with pytest.raises(BadInput, match=r"(?s)\(a=1, b=1\).*weight: was 0, should be 1"):
        run_stages(tmp_path, plan)


@pytest.mark.parametrize(
    ("trial_timeout", "has_success", "is_retried"),
    [(None, True, False), (5, True, False), (10, True, False), (11, True, True), (5, False, True)],
)
def test_timed_out_trial_is_retried_with_a_longer_timeout(trial_timeout, has_success, is_retried):
    failure = Failure(kind="timed_out", reason="It timed out.", trial_timeout=10)
    records = {0: TrialRecord(trial=0, state="failed", params={}, seeds={0: {}}, failure=failure)}
    if has_success:
        records[1] = TrialRecord(trial=1, params={}, seeds={0: {"score": 1}})
    retries = select_retries(records, create_plan(trial_timeout=trial_timeout))
    assert retries == ([0] if is_retried else [])
