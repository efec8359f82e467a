"""Every reader of a sweep gives the same results."""

import json

import numpy as np
import pandas as pd
import pytest
from ray import tune

import analysis
from analysis.tracking.locations import build_sqlite_uri
from analysis.tracking.reader import create_client, find_published_sweep
from sweeps import load_encoder, load_weights
from sweeps.cli.status import Status
from sweeps.engine.storage.snapshot import read_backup
from sweeps.engine.storage.store import Store
from tests.sweeps.engine.storage.in_process import (
    NAME,
    create_plan,
    publish_results,
    read_results,
    read_snapshot,
    run_stages,
)
from trainables.errors import BadInput


def assert_readers_agree(root, expected):
    for results in read_results(root), analysis.load(NAME, root):
        assert repr(results) == repr(expected)
        assert results.description == expected.description
        pd.testing.assert_frame_equal(results.table, expected.table)
    assert read_backup(Store(root).get_directory(NAME)).description == expected.description


@pytest.mark.parametrize("confirm_seeds", [3, 0])
def test_readers_agree_after_a_default_changes(tracked_root, confirm_seeds):
    first = run_stages(tracked_root, create_plan(defaults={"x": 0.1}))
    assert "beats the defaults" in repr(first) and first.verdicts[0].wins
    publish_results(tracked_root)

    plan = create_plan(defaults={"x": 0.52}, confirm_seeds=confirm_seeds)
    second = run_stages(tracked_root, plan)
    last_confirmed = [record.params["x"] for record in second.confirmed[-1:]]
    assert last_confirmed == ([0.52] if confirm_seeds else [])
    assert "Trial -1" not in repr(second)
    publish_results(tracked_root)
    assert_readers_agree(tracked_root, second)
    status_text = "\n".join(Status(Store(tracked_root).get_directory(NAME)).format_lines())
    assert ("Confirmed: 4/4" in status_text) == bool(confirm_seeds)


@pytest.mark.parametrize("is_legacy", [False, True])
def test_mlflow_drops_confirmation_of_old_defaults_before_the_run_ends(tracked_root, is_legacy):
    first = run_stages(tracked_root, create_plan(defaults={"x": 0.2}))
    publish_results(tracked_root)
    if is_legacy:
        (path,) = tracked_root.rglob("confirmation.json")
        content = json.loads(path.read_text())
        path.write_text(json.dumps({"trials": content["trials"], "records": content["records"]}))
    assert_readers_agree(tracked_root, first)

    interrupted = run_stages(tracked_root, create_plan(defaults={"x": 0.52}), max_confirmed_count=1)
    publish_results(tracked_root, is_final=False)
    assert not interrupted.confirmed
    assert_readers_agree(tracked_root, interrupted)


def test_confirmation_stays_current_until_a_larger_one_is_complete(tmp_path):
    first = run_stages(tmp_path, create_plan())
    interrupted = run_stages(tmp_path, create_plan(confirm_seeds=5), max_confirmed_count=1)
    assert interrupted.confirmed == first.confirmed
    assert len(run_stages(tmp_path, create_plan(confirm_seeds=5)).best.seeds) == 5


def test_driver_results_preserve_tuple_params(tmp_path):
    plan = create_plan(
        trainable=lambda config, seed: {"score": sum(config["layers"])},
        space={"layers": tune.grid_search([(1,), (2, 2)])},
        defaults={"layers": (3,)},
    )
    results = run_stages(tmp_path, plan)
    assert {record.params["layers"] for record in results.records} == {(1,), (2, 2), (3,)}


def test_load_returns_the_sweep_of_the_store_on_a_shared_server(tracked_root, caplog):
    uri = build_sqlite_uri(tracked_root / "mlflow.db")
    expected = {}
    for owner, x in ("older", 0.1), ("newer", 0.2), ("unpublished", 0.3):
        run_stages(tracked_root / owner, create_plan(space={"x": x}))
        expected[owner] = {"x": x}
        if owner != "unpublished":
            publish_results(tracked_root / owner, uri)
        if owner == "older":
            assert analysis.load(NAME, tracked_root, uri).description.fixed == expected["older"]
    older_id = read_snapshot(tracked_root / "older").definition["id"]
    # The id must then be read from the backup.
    Store(tracked_root / "older").get_directory(NAME).study.write_text("corrupt")

    for owner in "older", "newer":
        assert analysis.load(NAME, tracked_root / owner, uri).description.fixed == expected[owner]
    with pytest.raises(LookupError, match="is not published"):
        analysis.load(NAME, tracked_root / "unpublished", uri)
    with pytest.raises(LookupError, match=f"(?s)2 sweeps named.*{older_id}.*sweep_id"):
        analysis.load(NAME, tracked_root, uri)
    selected = analysis.load(NAME, tracked_root / "newer", uri, sweep_id=older_id)
    assert selected.description.fixed == expected["older"]
    newest = find_published_sweep(create_client(uri), NAME).load_results()
    assert newest.description.fixed == expected["newer"]
    assert "Using the newest" in caplog.text


@pytest.mark.parametrize("load", [load_weights, load_encoder])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"trial": 0}, "trial=0 selects weights by a sweep's name"),
        ({"store": "other"}, "store='other' selects"),
        ({"seed": "0"}, "`seed` must be an integer"),
    ],
)
def test_invalid_arguments_for_a_weights_file_raise_bad_input(tmp_path, load, arguments, message):
    path = tmp_path / "weights.npz"
    np.savez(path, **{"seed_0/layer": np.ones(2)})
    assert list(load_weights(path, seed=0)) == ["layer"]
    with pytest.raises(BadInput, match=message):
        load(path, **arguments)
