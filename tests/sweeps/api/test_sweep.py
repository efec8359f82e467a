"""Tests of `Sweep.run` on one local Ray cluster that the module shares."""

import math
import os
import socket
import time
from pathlib import Path

import pandas as pd
import pytest
from ray import tune

import analysis
from sweeps import Sweep
from sweeps.engine.execution.ray_session import RaySession
from tests.support import export_rows, get_mlflow_runs


@pytest.fixture(scope="module", autouse=True)
def start_ray():
    with pytest.MonkeyPatch.context() as patch, RaySession(local=True) as session:
        patch.setenv("OMP_NUM_THREADS", "7")  # Workers must not inherit it.
        session.start()
        yield


def test_function_is_searched_confirmed_and_published(tmp_path):
    def train(config, seed):
        import threadpoolctl
        import torch

        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        loss = (math.log10(config["lr"]) + 2) ** 2 + config["offset"] + seed % 3 / 100
        return {
            "loss": loss,
            "pid": os.getpid(),
            "template": os.getppid(),
            "threads": max(torch.get_num_threads(), *pools),
        }

    results = Sweep(
        name="function",
        trainable=train,
        space={"lr": tune.loguniform(1e-5, 1)},
        defaults={"lr": 1e-4, "offset": 5},
        minimize="loss",
        trials=40,
    ).run(tmp_path)

    (verdict,) = results.verdicts
    assert verdict.wins and verdict.gain.estimate == pytest.approx(4, abs=0.05)
    search = results.table[results.table["stage"] == "search"]
    assert len(search) == 40 * 3
    assert search["pid"].is_unique
    assert search["template"].nunique() <= os.cpu_count()  # actors are reused
    assert set(search["threads"]) == {1}
    pd.testing.assert_frame_equal(analysis.load("function", tmp_path).table, results.table)
    assert len(export_rows("function", tmp_path)) == len(results.table) == 40 * 3 + 4 * 10


def test_generator_grid_with_two_objectives_has_a_pareto_front_and_curves(tmp_path):
    def train(config, seed):
        assert isinstance(config["layers"], tuple)
        for epoch in range(1, 4):
            yield {
                "accuracy": epoch * sum(config["layers"]),
                "cost": sum(config["layers"]) + config["waste"],
            }

    space = {"layers": tune.grid_search([(1,), (1, 1), (2, 2)]), "waste": tune.grid_search([0, 1])}
    sweep = Sweep(name="grid", trainable=train, space=space, maximize="accuracy", minimize="cost")
    results = sweep.run(tmp_path)
    assert len(results.ranked) == 6
    assert sorted(zip(results.pareto["accuracy"], results.pareto["cost"], strict=True)) == [
        (3, 1),
        (6, 2),
        (12, 4),
    ]
    assert [verdict.score.estimate for verdict in results.verdicts] == [12, 1]
    client, _, children = get_mlflow_runs(tmp_path, "grid")
    history = client.get_metric_history(children[0].info.run_id, "accuracy")
    assert [point.step for point in history] == [0, 1, 2]
    assert (tmp_path / "results/grid/report/pareto_accuracy_cost.pdf").exists()


def test_diverged_population_member_fails_and_is_not_ranked(tmp_path):
    space = {"learning_rate": tune.grid_search([5e-4, 1e12, 1e-3]), "epochs": 2, "trajectories": 10}
    sweep = Sweep(
        name="nan", trainable="bgwm", space=space, minimize="selectivity", confirm_seeds=2
    )
    results = sweep.run(tmp_path)
    (failed,) = [record for record in results.records if record.state == "failed"]
    assert (failed.params, failed.failure.kind) == ({"learning_rate": 1e12}, "diverged")
    assert failed.trial not in [results.best.trial, *results.ranked.index]
    assert get_mlflow_runs(tmp_path, "nan")[2][failed.trial].info.status == "FAILED"


def test_killed_trial_is_retried_and_fails_only_if_killed_repeatedly(tmp_path, capfd):
    def train(config, seed):
        marker_path = Path(config["directory"]) / "killed"
        if config["x"] == 2 or (config["x"] == 5 and not marker_path.exists()):
            if config["x"] == 5:
                marker_path.touch()
            os.kill(os.getpid(), 9)
        return {"score": 1 / (config["x"] - 7)}

    space = {"x": tune.grid_search(range(10)), "directory": str(tmp_path)}
    sweep = Sweep(name="k", trainable=train, space=space, maximize="score", confirm_seeds=0)
    results = sweep.run(tmp_path)
    failures = {record.params["x"]: record.failure for record in results.search if record.failure}
    assert len(results.search) == 10
    assert {x: failure.kind for x, failure in failures.items()} == {2: "lost", 7: "raised"}
    assert "killed by signal 9" in failures[2].headline
    assert "ZeroDivisionError" in failures[7].headline
    output = capfd.readouterr().out
    assert "Report: " in output and "raylet" not in output


def test_figure_error_does_not_prevent_the_verdict_or_publishing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("analysis.report.builder.draw_all", lambda results: 1 / 0)
    sweep = Sweep(name="f", trainable=lambda config, seed: {"score": 3}, space={}, maximize="score")
    with pytest.raises(ZeroDivisionError):
        sweep.run(tmp_path)
    assert "has score 3" in capsys.readouterr().out
    assert get_mlflow_runs(tmp_path, "f")[1].info.status == "FINISHED"


def test_results_are_published_by_a_rerun_after_a_tracking_server_outage(tmp_path, capsys):
    def train(config, seed):
        return {"score": config["x"], "when": time.time()}

    space = {"x": tune.uniform(0, 1)}
    sweep = Sweep(name="down", trainable=train, space=space, maximize="score", trials=4)
    with socket.socket() as unserved_socket:
        unserved_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unserved_socket.getsockname()[1]}"
        first_results = sweep.run(tmp_path, f"http://me:secret@{address}")
    output = capsys.readouterr().err
    assert "could not be brought up to date" in output and "secret" not in output

    sweep.run(tmp_path)
    pd.testing.assert_frame_equal(analysis.load("down", tmp_path).table, first_results.table)
