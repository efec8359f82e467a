"""A real MLflow server that is suspended, or whose experiment is deleted, during a sweep."""

import os
import signal
import socket
import subprocess
import sys

import pytest
from mlflow import MlflowClient

import analysis
from sweeps.engine.execution.watchdog import watch_child_processes
from tests.fixtures import slow_sweep
from tests.support import LATENTSWEEP, run_command, wait_until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "server", "--workers=1", f"--port={port}"]
    with watch_child_processes() as watchdog_variables:
        process = subprocess.Popen(
            [*command, "--host=127.0.0.1", "--backend-store-uri=sqlite:///mlflow.db"],
            cwd=tmp_path_factory.mktemp("server"),
            env=os.environ | watchdog_variables | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
            start_new_session=True,
        )

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(is_listening)
        yield f"http://127.0.0.1:{port}", process.pid
    process.wait()


def test_suspended_server_does_not_block_training_and_the_next_run_publishes(tmp_path, server):
    uri, process_group = server
    command = slow_sweep.build_command(tmp_path, "--trials", 30, "--tracking-uri", uri)
    os.killpg(process_group, signal.SIGSTOP)
    try:
        with slow_sweep.launch_driver(tmp_path, command) as driver:
            next(line for line in driver.stderr if "Waiting for MLflow" in line)
            assert len(slow_sweep.read_records(tmp_path)) == 30 + 3
            driver.terminate()
        completed = run_command(*command, "--timeout", 10, cwd=tmp_path)
    finally:
        os.killpg(process_group, signal.SIGCONT)
    assert "exceeded timeout" in completed.stderr and "fresh seeds" in completed.stdout
    assert (tmp_path / "results/slow/report/report.html").exists()
    assert "MLflow is behind" in run_command(LATENTSWEEP, "status", "slow", cwd=tmp_path).stdout

    assert "Workers" not in run_command(*command, cwd=tmp_path).stderr
    assert len(analysis.load("slow", tracking_uri=uri).records) == 30 + 3

    # `report` must ignore a newer sweep of the same name from another store.
    options = "--store", "other", "--trials", 1, "--search", "x=100:200", "--tracking-uri", uri
    run_command(*slow_sweep.build_command(tmp_path, *options, "--confirm-seeds", 0), cwd=tmp_path)
    stdout = run_command(LATENTSWEEP, "report", "slow", "--tracking-uri", uri, cwd=tmp_path).stdout
    assert "fresh seeds" in stdout


def test_experiment_deleted_during_a_sweep_is_restored_with_all_runs(tmp_path, server):
    uri, _ = server
    client = MlflowClient(uri)
    options = "--name", "deleted", "--trials", 50, "--confirm-seeds", 0, "--tracking-uri", uri

    def search_runs():
        experiment = client.get_experiment_by_name("deleted")
        return client.search_runs([experiment.experiment_id]) if experiment else []

    with slow_sweep.launch_driver(tmp_path, slow_sweep.build_command(tmp_path, *options)) as driver:
        wait_until(lambda: len(search_runs()) > 2)
        client.delete_experiment(search_runs()[0].info.experiment_id)
        _, stderr = driver.communicate()
    assert driver.returncode == 0 and "could not" not in stderr, stderr
    assert len(search_runs()) == 1 + len(analysis.load("deleted", tracking_uri=uri).search) == 51
