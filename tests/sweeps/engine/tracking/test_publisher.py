"""Publishing to MLflow is idempotent, and recovers from crashes and deleted runs."""

import math

import pandas as pd
import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType

import analysis
from analysis.schema import Dimension, Failure, Objective, TrialRecord
from sweeps.engine.storage.store import Store
from sweeps.engine.storage.trial_files import TrialFiles
from sweeps.engine.tracking.publisher import MAX_CURVE_POINTS, Publisher
from tests.fixtures.known_answers import create_record, create_spec
from tests.support import get_mlflow_runs
from trainables.protocol import Outcome

SPEC = create_spec([Dimension(name="x", kind="float", low=0.001, high=2000, log=True)], seeds=2)
RECORDS = [
    create_record(trial, {"x": trial + 1}, [trial, trial + 1], started=1, finished=2)
    for trial in range(4)
]


def simulate_crash(*args, **kwargs):
    raise RuntimeError("simulated crash")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def test_crash_while_publishing_leaves_one_finished_run_per_trial(store, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="simulated crash"):
        publisher = Publisher(store, SPEC, "id")
        publisher.publish_records(RECORDS[:2])
        patch.setattr(MlflowClient, "set_terminated", simulate_crash)
        publisher.publish_records(RECORDS)
    assert len(analysis.load("synthetic", store.root).search) == 2
    for _ in range(2):
        Publisher(store, SPEC, "id").publish_records(RECORDS)
    client, _, children = get_mlflow_runs(store.root, "synthetic")
    assert [child.info.status for child in children] == ["FINISHED"] * 4
    assert not client.search_runs([children[0].info.experiment_id], "", ViewType.DELETED_ONLY)
    history = client.get_metric_history(children[2].info.run_id, "score")
    assert [point.value for point in history] == [2.5]


@pytest.mark.parametrize("deleted", ["experiment", "parent", "child", "tag"])
def test_deleted_mlflow_entity_is_restored_without_duplicates(store, deleted):
    Publisher(store, SPEC, "id").publish_records(RECORDS)
    client, parent, children = get_mlflow_runs(store.root, "synthetic")
    {
        "experiment": lambda: client.delete_experiment(parent.info.experiment_id),
        "parent": lambda: client.delete_run(parent.info.run_id),
        "child": lambda: client.delete_run(children[1].info.run_id),
        "tag": lambda: client.delete_tag(children[1].info.run_id, "latentsweep.revision"),
    }[deleted]()
    Publisher(store, SPEC, "id").publish_records(RECORDS)
    assert len(get_mlflow_runs(store.root, "synthetic")[2]) == 4
    assert len(analysis.load("synthetic", store.root).search) == 4


def test_curves_are_averaged_and_downsampled_and_end_on_the_final_mean(store):
    long_curve = dict(enumerate(range(5000)))
    short_curve = {0: 0, 1: 1}
    outcomes = {0: Outcome(curves={"score": long_curve}), 1: Outcome(curves={"score": short_curve})}
    TrialFiles(store.get_directory("synthetic").trials).write_outcomes(0, outcomes)
    Publisher(store, SPEC, "id").publish_records(
        [create_record(0, {"x": 100}, [4999, 1], finished=2)]
    )
    client, _, (child,) = get_mlflow_runs(store.root, "synthetic")
    history = client.get_metric_history(child.info.run_id, "score")
    assert len(history) == MAX_CURVE_POINTS
    assert all(point.value == (point.step + min(point.step, 1)) / 2 for point in history)
    assert child.data.metrics == {"score": 2500, "seed_0/score": 4999, "seed_1/score": 1}
    assert child.data.params == {"x": "100", "log10_x": "2.0"}
    curves_by_seed = analysis.load("synthetic", store.root).details(0).curves
    assert curves_by_seed == [{"score": long_curve}, {"score": short_curve}]


def test_failed_trial_has_no_score_until_a_retry_succeeds(store):
    failure = Failure(kind="diverged", reason="score is inf on seed 1")
    failed = create_record(0, {"x": 1}, [1, math.inf], state="failed", failure=failure, finished=1)
    publisher = Publisher(store, SPEC, "id")
    publisher.publish_records([failed])
    (child,) = get_mlflow_runs(store.root, "synthetic")[2]
    assert child.info.status == "FAILED" and "score" not in child.data.metrics
    assert math.isnan(child.data.metrics["seed_1/score"])
    assert analysis.load("synthetic", store.root).search[0].failure == failure

    publisher.publish_records(RECORDS[:1])
    (child,) = get_mlflow_runs(store.root, "synthetic")[2]
    assert child.data.metrics["score"] == 0.5


def test_special_characters_in_names_and_paths_round_trip(tmp_path):
    store = Store(tmp_path / "a b?c#d%20e'f")
    name = 'it\'s "x" OR 1=1 <b>/..'
    field = "lr `a` 'b'"
    metric = "acc@1 (%)"
    values = ["=1+1", "<i>", 0.5, None, [1, 2], True]
    spec = create_spec(
        [Dimension(name=field, kind="grid", choices=values)],
        objectives=[Objective(metric=metric, direction="minimize")],
        name=name,
        fixed={"../up": "$x$"},
    )
    extra_metrics = {"seed_0/x": 1.0, "a//b": 2.0, "_x41_": 3.0, "../up": 4.0}
    records = [
        TrialRecord(
            trial=trial,
            params={field: value},
            seeds={0: {metric: trial, **extra_metrics}},
            finished=1,
        )
        for trial, value in enumerate(values)
    ]
    store.prepare_directory(name)
    Publisher(store, spec, "id").publish_records(records)
    loaded = analysis.load(name, store.root)
    assert loaded.description == spec
    pd.testing.assert_frame_equal(loaded.table, analysis.Results(spec, records).table)
    assert [path.name for path in tmp_path.iterdir()] == [store.root.name]


def test_loading_paginates_beyond_1000_runs(store):
    records = [
        create_record(trial, {"x": trial + 1}, [trial, trial], started=1, finished=2)
        for trial in range(1010)
    ]
    Publisher(store, SPEC, "id").publish_records(records)
    assert list(analysis.load("synthetic", store.root).trials["score"]) == list(range(1010))


def test_interrupted_database_creation_is_retried(store, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="simulated crash"):
        patch.setattr("alembic.op.add_column", simulate_crash)
        Publisher(store, SPEC, "id")
    assert store.tracking.is_missing
    Publisher(store, SPEC, "id").publish_records(RECORDS)
    assert len(get_mlflow_runs(store.root, "synthetic")[2]) == 4
