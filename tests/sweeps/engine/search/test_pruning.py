import math

import optuna
import pytest
from ray import tune

from sweeps import Sweep
from sweeps.engine.stages import create_search_stage
from sweeps.engine.storage.database import StudyDatabase
from sweeps.engine.storage.store import Store
from sweeps.engine.trial_manager import MAX_ATTEMPTS, TrialManager
from sweeps.planning import make_plan
from trainables.errors import BadInput
from trainables.factored import Factored
from trainables.protocol import Checkpoint, Outcome

HIGH_SCORES = [0.8, 0.9, 1.0]


def open_manager(root, learns_suddenly=True, **settings):
    settings = {"space": {"x": tune.uniform(0, 1)}, "maximize": "score"} | settings
    plan = make_plan(Sweep(name="s", trainable=lambda c, s: {}, seeds=1, steps=10, **settings))
    plan.trainer.learns_suddenly = learns_suddenly
    database = StudyDatabase(Store(root).prepare_directory("s"))
    database.create_or_resume_sweep(plan)
    return TrialManager(database, plan.description, create_search_stage(database, plan), {})


def run_trial(manager, scores):
    """Report `scores` for the next trial, starting at segment 5. Return its final state."""
    (number,) = manager.assign_population(1)
    for segment, score in enumerate(scores, start=5):
        outcomes = {0: Outcome({"score": score, "cost": 0})}
        checkpoint = Checkpoint(segment, {0: b"saved"})
        if record := manager.record_segment(number, checkpoint, outcomes, 1):
            return record.state
    return manager.record_outcomes(number, outcomes, 1, 2).state


@pytest.mark.parametrize(
    ("scores", "expected_state"),
    [
        pytest.param([0, 0, 1], "pruned", id="constant"),
        pytest.param([0.3, 0.2, 1], "pruned", id="decreasing"),
        pytest.param([0, 0.01, 0.02], "complete", id="low but increasing"),
        pytest.param([1, 1, 1], "complete", id="above the median"),
        pytest.param([-math.inf, -math.inf, 0.5], "complete", id="initially undefined"),
    ],
)
def test_trial_is_pruned_only_if_below_the_median_and_not_improving(
    tmp_path, scores, expected_state
):
    manager = open_manager(tmp_path)
    assert [run_trial(manager, HIGH_SCORES) for _ in range(4)] == ["complete"] * 4
    assert run_trial(manager, scores) == expected_state
    assert manager.stage.study.trials[-1].state == optuna.trial.TrialState[expected_state.upper()]
    assert open_manager(tmp_path).records == manager.records
    assert not list(tmp_path.rglob("checkpoint*"))


@pytest.mark.parametrize(("slope", "expected_state"), [(0.2, "pruned"), (0.3, "complete")])
def test_trial_is_pruned_if_the_extrapolated_score_is_below_the_median(
    tmp_path, slope, expected_state
):
    manager = open_manager(tmp_path, learns_suddenly=False)
    assert [run_trial(manager, HIGH_SCORES) for _ in range(4)] == ["complete"] * 4
    assert run_trial(manager, [-slope, 0]) == expected_state


@pytest.mark.parametrize(
    "settings",
    [{"space": {"x": tune.grid_search(range(9))}}, {"minimize": "cost"}, {"prune": False}],
    ids=["grid", "two objectives", "prune=False"],
)
def test_pruning_is_disabled(tmp_path, settings):
    manager = open_manager(tmp_path, **settings)
    states = {run_trial(manager, scores) for scores in [HIGH_SCORES] * 4 + [[0, 0, 0]]}
    assert states == {"complete"}


def test_failed_trials_are_excluded_from_the_minimum_count_and_the_median(tmp_path):
    manager = open_manager(tmp_path)
    assert run_trial(manager, HIGH_SCORES) == "complete"
    assert [run_trial(manager, [-9, -8, math.nan]) for _ in range(6)] == ["failed"] * 6
    assert run_trial(manager, [0.1, 0.1, 0.1]) == "complete"
    assert [run_trial(manager, HIGH_SCORES) for _ in range(2)] == ["complete"] * 2
    assert run_trial(manager, [0.2, 0.2, 1]) == "pruned"


def test_checkpoint_is_loaded_after_worker_crashes_and_a_restart_unless_corrupt(tmp_path):
    manager = open_manager(tmp_path)
    for segment in range(1, MAX_ATTEMPTS + 2):
        (number,) = manager.assign_population(1)
        manager.record_segment(number, Checkpoint(segment, {0: b"saved"}), {}, 1)
        assert manager.requeue_trial(number, "killed") is None

    manager = open_manager(tmp_path)
    (number,) = manager.assign_population(1)
    assert manager.load_checkpoint(number) == (MAX_ATTEMPTS + 1, {0: b"saved"})
    assert manager.stage.checkpoints.read_checkpoint(0, {"x": 2}, (0,)) is None
    (path,) = tmp_path.rglob("checkpoint.zip")
    path.write_bytes(path.read_bytes().replace(b"saved", b"SAVED"))
    assert manager.load_checkpoint(number) is None


@pytest.mark.parametrize(
    ("settings", "expected_grace"),
    [
        ({}, 0.5),
        ({"steps": 250_000}, 0.8),
        ({"env": "DoorKey-8x8", "steps": 500_000}, 4),
        ({"curriculum": True}, 1),
    ],
)
def test_factored_grace_period_depends_on_the_config(settings, expected_grace):
    assert Factored().grace(Factored().resolve(settings)) == expected_grace


@pytest.mark.parametrize("is_external", [False, True])
def test_changed_definition_raises_bad_input_once_a_checkpoint_exists(tmp_path, is_external):
    checkpoint_uri = str(tmp_path / "external") if is_external else None
    manager = open_manager(tmp_path, checkpoints=checkpoint_uri)
    (number,) = manager.assign_population(1)
    manager.record_segment(number, Checkpoint(1, {0: b"saved"}), {}, 1)
    with pytest.raises(BadInput, match="different experiment"):
        open_manager(tmp_path, space={"x": tune.uniform(0, 2)})
