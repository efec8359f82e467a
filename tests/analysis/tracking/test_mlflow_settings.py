"""The MLflow overrides apply to SweepClient's calls, and not to the user's."""

import json
import os
import sys
from types import SimpleNamespace

import pytest
import requests
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.telemetry import track, utils

from analysis.tracking.client import RunArtifacts
from analysis.tracking.reader import create_client
from tests.support import run_command

URI = "http://127.0.0.1:9"  # never contacted: the tests replace the HTTP layer
IMPORT_SCRIPT = """
import json, logging, os
before = dict(os.environ)
import analysis, sweeps
assert os.environ == before
from analysis.tracking.reader import create_client
create_client("sqlite:///mlflow.db").create_experiment("name")
names = [name for name in os.environ if name.startswith("MLFLOW_") and name not in before]
print(json.dumps([names, logging.getLogger("mlflow").level]))
logging.getLogger("mlflow.user").info("visible")
"""


@pytest.fixture
def http_settings(monkeypatch):
    """Collects the retry count and the timeout of each request, which then fails."""
    settings = []

    def fail_request(method, url, max_retries, *arguments, timeout, **keywords):
        settings.append((max_retries, timeout))
        raise requests.ConnectionError

    monkeypatch.setattr("mlflow.utils.rest_utils._get_http_response_with_retries", fail_request)
    for name in "MLFLOW_HTTP_REQUEST_MAX_RETRIES", "MLFLOW_HTTP_REQUEST_TIMEOUT":
        monkeypatch.delenv(name, raising=False)
    return settings


def test_import_changes_no_setting_and_sweep_client_logs_nothing(tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW_")}
    environment["DO_NOT_TRACK"] = "true"
    process = run_command(sys.executable, "-c", IMPORT_SCRIPT, cwd=tmp_path, env=environment)
    assert json.loads(process.stdout) == [[], 20]
    (line,) = process.stderr.splitlines()
    assert line.endswith("visible")


def test_only_sweep_client_requests_have_short_timeouts(http_settings, monkeypatch):
    def get_settings(client):
        with pytest.raises(MlflowException):
            client.get_experiment("1")
        return http_settings[-1]

    assert get_settings(create_client(URI)) == (2, 30)
    assert get_settings(MlflowClient(URI)) == (7, 120)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "300")
    assert get_settings(create_client(URI)) == (2, 300)


def test_downloads_on_worker_threads_have_short_timeouts(http_settings, monkeypatch, tmp_path):
    mlflow_run = SimpleNamespace(
        info=SimpleNamespace(artifact_uri=f"{URI}/api/2.0/mlflow-artifacts/artifacts/1")
    )
    artifacts = RunArtifacts(create_client(URI), mlflow_run)
    monkeypatch.setattr(artifacts._repository, "list_artifacts", lambda path: [])
    with pytest.raises(MlflowException):
        artifacts.download_file("sweep.json", tmp_path)
    assert http_settings[-1] == (2, 30)


def test_only_the_users_calls_record_telemetry(http_settings, monkeypatch):
    events = []
    collector = SimpleNamespace(config=None, add_record=events.append)
    monkeypatch.setattr(track, "get_telemetry_client", lambda: collector)
    monkeypatch.setattr(utils, "_IS_IN_CI_ENV_OR_TESTING", False)
    for name in "MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK":
        monkeypatch.delenv(name, raising=False)
    for client, expected_count in (create_client(URI), 0), (MlflowClient(URI), 1):
        with pytest.raises(MlflowException):
            client.create_experiment("name")
        assert len(events) == expected_count
