"""Tests of the environment and the patch with which the MLflow server is started."""

import inspect
import json
import os
import subprocess

import mlflow.server
import pytest

from sweeps.cli.ui_server import BACKEND_VARIABLE, start_ui_server
from tests.support import ROOT

FAKE_MLFLOW_MAIN = """
import json, os
from mlflow import server
print(json.dumps({"environment": dict(os.environ), "is_patched": server._exec_cmd is not None}))
"""


def test_patch_target_exists_and_starts_the_worker():
    assert "extra_env" in inspect.signature(mlflow.server._exec_cmd).parameters
    assert "_exec_cmd" in mlflow.server._run_server.__code__.co_names


@pytest.mark.parametrize(
    ("uri", "is_patched"),
    [("sqlite:///mlflow.db", False), ("sqlite:///mlflow.db?password=marker", True)],
)
def test_server_process_has_telemetry_disabled(tmp_path, monkeypatch, uri, is_patched):
    package = tmp_path / "mlflow"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "server.py").write_text("_exec_cmd = None")
    (package / "__main__.py").write_text(FAKE_MLFLOW_MAIN)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{ROOT}")
    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY")

    with start_ui_server(uri, "127.0.0.1", 0, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        state = json.load(server.stdout)

    assert state["environment"]["MLFLOW_DISABLE_TELEMETRY"] == "true"
    assert state["environment"][BACKEND_VARIABLE] == uri
    assert state["is_patched"] == is_patched
