"""Stores that earlier releases wrote at another path. Add new archives; never regenerate one.

Each holds a function's sweep with its script, a BGWM sweep, and that release's exports of both.
Their reports and most weights were removed to keep them small.
"""

import csv
import sys
import tarfile
from pathlib import Path

import pytest

import analysis
from sweeps.engine.storage.snapshot import FORMAT
from tests.support import ALPHA_BETA, LATENTSWEEP, TINY, export_rows, get_mlflow_runs, run_command

FUNCTION_SWEEP = "own é/1"


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_stored_sweep_loads_completely_and_can_be_extended(tmp_path, version):
    with tarfile.open(Path(__file__).with_name(f"format_{version}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    function_rows, bgwm_rows = (
        list(csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines()))
        for name in ("own", "alpha_beta")
    )
    assert export_rows(FUNCTION_SWEEP, tmp_path) == function_rows
    assert export_rows("alpha_beta", tmp_path) == bgwm_rows
    assert len(analysis.load(FUNCTION_SWEEP, tmp_path).table) == len(function_rows)
    client, parent, _ = get_mlflow_runs(tmp_path, "alpha_beta")
    assert client.list_artifacts(parent.info.run_id, "winner")
    status_text = run_command(LATENTSWEEP, "status", FUNCTION_SWEEP, cwd=tmp_path).stdout
    assert "0 (confirming): ZeroDivision" in status_text

    assert "Workers" not in run_command(sys.executable, "own.py", cwd=tmp_path, status=1).stderr
    assert export_rows(FUNCTION_SWEEP, tmp_path) == function_rows
    run_command(*ALPHA_BETA, *TINY, "--trials=3", "--seeds=1", "--confirm-seeds=0", cwd=tmp_path)
    *old_rows, new_row = export_rows("alpha_beta", tmp_path)
    for stored_row, row in zip(bgwm_rows, old_rows, strict=True):
        assert stored_row.items() <= row.items()
    assert new_row["state"] == "complete"
    assert len(get_mlflow_runs(tmp_path, "alpha_beta")[2]) == 3
