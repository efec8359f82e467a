import csv
import io
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from mlflow import MlflowClient

from analysis.tracking.locations import build_sqlite_uri

ROOT = Path(__file__).resolve().parents[1]
LATENTSWEEP = str(Path(sys.executable).with_name("latentsweep"))
ALPHA_BETA = [sys.executable, str(ROOT / "sweeps" / "alpha_beta.py")]
TINY = ["--set", "epochs=2", "--set", "trajectories=10"]


def run_command(*command, cwd, status=0, **options):
    process = subprocess.run(
        [str(argument) for argument in command],
        cwd=cwd,
        text=True,
        capture_output=True,
        timeout=300,
        **options,
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process


def export_rows(name, store):
    output = run_command(LATENTSWEEP, "export", name, cwd=store).stdout
    return list(csv.DictReader(io.StringIO(output)))


def get_mlflow_runs(store, name):
    """Return the client, the parent run, and the child runs sorted by trial number."""
    client = MlflowClient(build_sqlite_uri(store / "mlflow.db"))
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    children = [run for run in runs if run is not parent]
    children.sort(key=lambda run: int(run.data.tags["latentsweep.trial"]))
    return client, parent, children


def require_program(program):
    """Return the program's path. If it is missing, fail in CI and skip the test elsewhere."""
    path = shutil.which(program)
    if not path and not os.environ.get("CI"):
        pytest.skip(f"{program} is not installed")
    assert path, f"{program} is not installed"
    return path


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"The condition is still false after {seconds} s."
        time.sleep(0.1)
