"""Each MLflow internal that analysis.tracking.client uses exists in the installed release."""

import inspect
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest
from mlflow import environment_variables
from mlflow.agent import hint
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from analysis.tracking.client import DEFAULT_SETTINGS, _should_log


@pytest.mark.parametrize(
    "name", [*DEFAULT_SETTINGS, "MLFLOW_DISABLE_TELEMETRY", "MLFLOW_LOGGING_LEVEL"]
)
def test_environment_variable_exists(name):
    variable = getattr(environment_variables, name)
    assert variable.name == name
    # The instance's `get` is the override, so check the class.
    assert callable(type(variable).get) and callable(type(variable).is_set)


def test_artifact_repository_downloads_on_thread_pool(tmp_path):
    repository = get_artifact_repository(tmp_path.as_uri(), tmp_path.as_uri())
    assert isinstance(repository.thread_pool, ThreadPoolExecutor)
    assert "self.thread_pool.submit" in inspect.getsource(ArtifactRepository.download_artifacts)
    for name in "list_artifacts", "log_artifact", "download_artifacts", "delete_artifacts":
        assert callable(getattr(repository, name))


def test_filtered_loggers_exist():
    assert hint._logger is logging.getLogger("mlflow.agent.hint")
    assert any(_should_log in handler.filters for handler in logging.getLogger("mlflow").handlers)
