import math
from collections import Counter
from dataclasses import replace

import optuna
import pytest
from ray import tune

from analysis.tracking.locations import build_sqlite_uri
from sweeps import Sweep
from sweeps.engine.search.samplers import SAMPLERS
from sweeps.engine.search.suggester import SOBOL_INDEX_BY_TRIAL
from sweeps.engine.stages import create_confirmation_stage, create_search_stage
from sweeps.engine.storage import database, snapshot
from sweeps.engine.storage.database import StudyDatabase
from sweeps.engine.storage.snapshot import read_sweep
from sweeps.engine.storage.store import Store
from sweeps.engine.trial_manager import MAX_INITIAL_FAILURES, TrialManager
from sweeps.planning import make_plan
from trainables.errors import BadInput
from trainables.protocol import Outcome

SWEEP = Sweep(
    name="s",
    trainable=lambda config, seed: {},
    space={"x": tune.uniform(0, 1), "y": tune.loguniform(1e-3, 1)},
    maximize="score",
    seeds=2,
    trials=10,
)


@pytest.fixture
def open_manager(tmp_path):
    """Each call simulates a new driver process on the same store."""

    def open_manager(confirm=False, **changes):
        plan = make_plan(replace(SWEEP, **changes))
        database = StudyDatabase(Store(tmp_path).prepare_directory("s"))
        database.create_or_resume_sweep(plan)
        manager = TrialManager(database, plan.description, create_search_stage(database, plan), {})
        if confirm:
            stage = create_confirmation_stage(database, plan, manager.records, plan.confirm_seeds)
            return stage and TrialManager(database, plan.description, stage, {})
        return manager

    return open_manager


def load_optuna_trials(root):
    storage = build_sqlite_uri(root / "results/s/study.db")
    return optuna.load_study(study_name="search", storage=storage).trials


def get_x(config, seed):
    return config["x"]


def finish_population(manager, population, compute_score=get_x):
    for number, config in population.items():
        outcomes = {
            seed: Outcome({"score": compute_score(config, seed)}) for seed in manager.stage.seeds
        }
        manager.record_outcomes(number, outcomes, 1, 2)


def finish_all_trials(manager, compute_score=get_x):
    while population := manager.assign_population(4):
        finish_population(manager, population, compute_score)
    return manager.records


@pytest.mark.parametrize("error", ["plain", "a name that is not UTF-8: \udc80", "\U0001f600"])
def test_edge_case_record_round_trips_through_database_and_backup(open_manager, tmp_path, error):
    manager = open_manager()
    (number,) = manager.assign_population(1)
    metrics = {"low": -math.inf, "none": math.nan, "tiny": 5e-324, "long": 0.1 + 0.2}
    record = manager.record_outcomes(number, {0: Outcome(metrics), 1: Outcome(error=error)}, 1, 2)
    directory = Store(tmp_path).get_directory("s")
    for stored in snapshot.read_database(directory), snapshot.read_backup(directory):
        assert repr(stored.get_records("search")) == repr([record])


def test_resume_assigns_interrupted_trials_with_the_same_configs(open_manager):
    first = open_manager()
    finish_population(first, first.assign_population(3))
    interrupted = first.assign_population(4)

    second = open_manager()
    assert second.records == first.records
    assert second.assign_population(4) == interrupted
    finish_population(second, interrupted)
    assert [record.trial for record in finish_all_trials(second)] == list(range(10))
    assert open_manager().available_trial_count == 0
    assert open_manager(trials=5).available_trial_count == 0


def test_crash_between_writes_neither_loses_nor_duplicates_trials(
    open_manager, monkeypatch, tmp_path
):
    class Crash(BaseException):
        pass

    write_count = 0

    def inject_crashes(write):
        def write_or_crash(*arguments):
            nonlocal write_count
            write_count += 1
            if write_count % 7 == 0:
                raise Crash
            write(*arguments)
            if write_count % 5 == 0:
                raise Crash

        return write_or_crash

    open_manager()
    monkeypatch.setattr(database, "save_trials", inject_crashes(database.save_trials))
    monkeypatch.setattr(database, "add_to_backup", inject_crashes(snapshot.add_to_backup))
    records = None
    while records is None:
        try:
            records = finish_all_trials(open_manager())
        except Crash:
            continue
    assert write_count >= 30
    trials = load_optuna_trials(tmp_path)
    assert [(t.state.name, t.params) for t in trials] == [("COMPLETE", r.params) for r in records]
    assert [trial.value for trial in trials] == [record.params["x"] for record in records]
    assert len(records) == 10


def test_study_on_disk_equals_study_in_memory(open_manager, tmp_path):
    manager = open_manager(trials=30, space=SWEEP.space | {"z": tune.choice([None, "é"])})
    delayed = manager.assign_population(2)
    finish_population(
        manager,
        manager.assign_population(20),
        lambda config, seed: math.nan if config["x"] < 0.3 else 1,
    )
    finish_population(manager, {1: delayed[1]})
    manager.assign_population(3)

    def get_attributes(trials):
        names = ["number", "state", "params", "distributions", "values", "system_attrs"]
        names += ["datetime_start", "datetime_complete"]
        return [[getattr(trial, name) for name in names] for trial in trials]

    expected = get_attributes(manager.stage.study.trials)
    assert get_attributes(load_optuna_trials(tmp_path)) == expected


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_extending_a_discrete_search_repeats_no_point(open_manager, sampler):
    space = {"x": tune.randint(0, 6), "y": tune.choice([(1, 2), "b", None])}
    for trial_count in 5, 14, 50:
        records = finish_all_trials(open_manager(space=space, sampler=sampler, trials=trial_count))
    assert len({str(record.params) for record in records}) == len(records) == 18


@pytest.mark.parametrize("sampler", ["tpe", "qmc", "random"])
def test_extending_a_continuous_search_repeats_no_point(open_manager, sampler):
    for trial_count in 14, 18, 22:
        records = finish_all_trials(open_manager(sampler=sampler, trials=trial_count))
    assert len({record.params["x"] for record in records}) == 22


@pytest.mark.parametrize("x", [tune.uniform(0, 1), tune.quniform(0, 2, 0.25)])
def test_defaults_run_first_and_grid_values_are_balanced(open_manager, x):
    space = {"x": x, "kind": tune.grid_search("abc")}
    manager = open_manager(space=space, defaults={"x": 0.25, "kind": "c"}, trials=24)
    records = finish_all_trials(manager)
    assert records[0].params == {"x": 0.25, "kind": "c"}
    assert Counter(record.params["kind"] for record in records) == dict.fromkeys("abc", 8)


def test_starting_points_run_once_each_after_the_defaults(open_manager):
    settings = {"defaults": {"x": 0, "y": 1}, "starting_points": [{"x": 0.5, "y": 0.1}, {"X": 1}]}
    finish_all_trials(open_manager(trials=2, **settings))
    finish_all_trials(open_manager(trials=5, **settings))
    settings["starting_points"] += [{"x": 0, "y": 1}, {"y": 0.25}]
    points = [record.params for record in finish_all_trials(open_manager(trials=8, **settings))]
    assert points[:2] == [{"x": 0, "y": 1}, {"x": 0.5, "y": 0.1}]
    assert (points[2]["x"], points[5]["y"]) == (1, 0.25)
    assert len({point["x"] for point in points}) == len({point["y"] for point in points}) == 8


@pytest.mark.parametrize("scale", [1e-20, 1e200])
def test_default_sampler_finds_the_optimum_despite_outliers_at_any_scale(open_manager, scale):
    def compute_loss(config, seed):
        quadratic = (config["x"] - 0.3) ** 2 + (math.log10(config["y"]) + 2) ** 2 / 9
        return scale * (1e30 if config["x"] > 0.85 else quadratic)

    manager = open_manager(trials=40, maximize=(), minimize="score")
    records = finish_all_trials(manager, compute_loss)
    assert min(record.means()["score"] for record in records) < 3e-4 * scale


@pytest.mark.parametrize("sampler", ["auto", "tpe"])
def test_one_diverged_seed_fails_the_trial_and_the_sampler_avoids_the_region(open_manager, sampler):
    def compute_score(config, seed):
        return math.inf if config["x"] > 0.7 and seed else -((config["x"] - 0.3) ** 2)

    records = finish_all_trials(open_manager(trials=100, sampler=sampler), compute_score)
    assert all((record.state == "failed") == (record.params["x"] > 0.7) for record in records)
    sampled = [record for record in records[50:] if record.trial not in SOBOL_INDEX_BY_TRIAL]
    assert sum(record.state == "failed" for record in sampled) / len(sampled) < 0.15


def test_search_stops_at_the_failure_limit_and_a_rerun_retries_the_failures(open_manager):
    manager = open_manager(trials=50, maximize="scroe")
    records = finish_all_trials(manager)
    assert manager.failure_limit_reached and len(records) == MAX_INITIAL_FAILURES
    assert "Did you mean 'score'" in records[0].failure.reason

    for population_size in 2, 50:  # The first rerun is interrupted after two trials.
        manager = open_manager(trials=50, maximize="scroe")
        for number in manager.assign_population(population_size):
            manager.record_outcomes(number, {seed: Outcome({"scroe": 1}) for seed in (0, 1)}, 3, 4)
    assert [record.state for record in manager.records] == ["complete"] * 50
    assert manager.records[0].params == records[0].params


def test_sweep_without_a_success_has_fail_states_and_can_be_redefined(open_manager):
    manager = open_manager(maximize="scroe")
    finish_all_trials(manager)
    manager.close()
    assert {trial.state.name for trial in manager.stage.study.trials} == {"FAIL"}
    assert [record.state for record in finish_all_trials(open_manager())] == ["complete"] * 10
    with pytest.raises(BadInput, match="different experiment"):
        open_manager(maximize="scroe")


def test_crashed_trials_are_retried_alone_and_fail_after_the_last_attempt(open_manager):
    manager = open_manager(trials=2)
    records = [manager.requeue_trial(number, "killed") for number in manager.assign_population(2)]
    assert records == [None, None]
    population = manager.assign_population(2)
    assert list(population) == [0]
    finish_population(manager, population)
    assert manager.requeue_trial(*manager.assign_population(2), "killed") is None
    assert manager.requeue_trial(*manager.assign_population(2), "killed").failure.kind == "lost"
    assert manager.available_trial_count == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seeds": 3}, "seeds: was 2, now 3"),
        ({"maximize": (), "minimize": "score"}, "was maximize score, now minimize score"),
        ({"space": {**SWEEP.space, "x": tune.uniform(0, 2)}}, "x: was searched over 0:1, now"),
        ({"space": {**SWEEP.space, "x": tune.quniform(0, 1, 1)}}, "in steps of 1"),
        ({"defaults": {"epochs": 4}}, "epochs: was absent, now 4"),
    ],
)
def test_changed_definition_raises_bad_input_once_a_trial_is_complete(
    open_manager, changes, message
):
    open_manager(**changes)  # Without any result, the next call can replace this definition.
    manager = open_manager()
    finish_population(manager, manager.assign_population(1))
    with pytest.raises(BadInput, match=message):
        open_manager(**changes)


def test_confirmation_is_reused_until_the_search_is_extended(open_manager, tmp_path):
    settings = {"defaults": {"x": -1, "y": 0.1}, "confirm_seeds": 3}  # x is outside the space.
    without_confirmation = settings | {"confirm_seeds": 0}
    search = finish_all_trials(open_manager(**settings))
    assert open_manager(confirm=True, **settings).available_trial_count == 4
    assert open_manager(confirm=True, **without_confirmation) is None
    first_round = finish_all_trials(open_manager(confirm=True, **settings))
    finalists = sorted(search, key=lambda record: -record.params["x"])[:3]
    assert [record.trial for record in first_round] == [*(record.trial for record in finalists), -1]
    assert first_round[-1].params == {"x": -1, "y": 0.1}
    assert open_manager(confirm=True, **settings).available_trial_count == 0

    finish_all_trials(open_manager(trials=12, **settings))
    assert open_manager(confirm=True, trials=12, **without_confirmation) is None
    second_round = finish_all_trials(open_manager(confirm=True, trials=12, **settings))
    assert list(search[0].seeds) == [0, 1]
    assert list(first_round[0].seeds) == [1000, 1001, 1002]
    assert list(second_round[0].seeds) == [2000, 2001, 2002]
    _, records = read_sweep(Store(tmp_path).get_directory("s"))
    assert len(records) == 12 + 4 + 4
