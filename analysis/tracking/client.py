"""MLflow's client, with settings that apply to latentsweep's own calls only.

MLflow reads its settings from the environment on every call. Setting them there would also change
the user's own calls, on other threads and in trials, so they are overridden for a context instead.
Import MLflow through this module, which is the only one that uses MLflow's internals.
"""

import inspect
import json
import logging
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from analysis.tracking.locations import redact_credentials

_is_sweep_client_call = ContextVar("is_own_mlflow_call", default=False)


@contextmanager
def _mute_logger(name: str) -> Iterator[None]:
    def reject_record(record: logging.LogRecord) -> bool:
        return False

    logging.getLogger(name).addFilter(reject_record)
    try:
        yield
    finally:
        logging.getLogger(name).removeFilter(reject_record)


with _mute_logger("mlflow.agent.hint"):  # logs a note about tracing on import
    from mlflow import MlflowClient, environment_variables
    from mlflow.entities import Experiment, Metric, Param, Run, RunTag, ViewType
    from mlflow.exceptions import MlflowException
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

__all__ = [
    "Experiment",
    "Metric",
    "Param",
    "Run",
    "RunArtifacts",
    "RunTag",
    "SweepClient",
    "ViewType",
]

# Each applies unless the user has set that environment variable.
DEFAULT_SETTINGS = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": False,
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": True,
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": 2,  # MLflow's defaults wait for minutes
    "MLFLOW_HTTP_REQUEST_TIMEOUT": 30,
}
DOWNLOAD_THREAD_COUNT = 2


@contextmanager
def _apply_settings() -> Iterator[None]:
    token = _is_sweep_client_call.set(True)
    try:
        yield
    except MlflowException as error:  # it quotes the request's URL, with any credentials
        if (masked := redact_credentials(str(error))) != str(error):
            error.args, error.message = (masked,), masked
            raise error from None
        raise
    finally:
        _is_sweep_client_call.reset(token)


class SweepClient(MlflowClient):
    """An MlflowClient that logs nothing, fails quickly and sends no telemetry."""

    def __init__(self, tracking_uri: str) -> None:
        with _apply_settings():
            super().__init__(tracking_uri, registry_uri=tracking_uri)

    def __getattribute__(self, name: str) -> Any:
        attribute = super().__getattribute__(name)
        return _apply_settings()(attribute) if inspect.ismethod(attribute) else attribute


class RunArtifacts:
    """One run's artifacts. MlflowClient's methods would fetch the run again on every call."""

    @_apply_settings()
    def __init__(self, client: SweepClient, run: Run) -> None:
        self._repository = get_artifact_repository(run.info.artifact_uri, client.tracking_uri)
        # MLflow downloads on this pool, and threads do not inherit a context.
        self._repository.thread_pool = ThreadPoolExecutor(
            DOWNLOAD_THREAD_COUNT, initializer=_is_sweep_client_call.set, initargs=(True,)
        )

    @_apply_settings()
    def list_paths(self, directory: str | None = None) -> set[str]:
        return {file.path for file in self._repository.list_artifacts(directory)}

    @_apply_settings()
    def upload_file(self, path: Path, directory: str | None = None) -> None:
        self._repository.log_artifact(str(path), directory)

    @_apply_settings()
    def download_file(self, path: str, output_directory: Path) -> Path:
        return Path(self._repository.download_artifacts(path, str(output_directory)))

    @_apply_settings()
    def delete_file(self, path: str) -> None:
        self._repository.delete_artifacts(path)

    def read_json(self, path: str) -> Any:
        """Return None if there is no artifact at `path`."""
        if path not in self.list_paths(path.rpartition("/")[0] or None):
            return None
        with tempfile.TemporaryDirectory() as directory:
            return json.loads(self.download_file(path, Path(directory)).read_bytes())


def _override_setting(name: str, value: object, force: bool = False) -> None:
    variable = getattr(environment_variables, name)
    get_original = variable.get

    def get_value() -> object:
        is_overridden = _is_sweep_client_call.get() and (force or not variable.is_set())
        return value if is_overridden else get_original()

    variable.get = get_value


def _should_log(record: logging.LogRecord) -> bool:
    """MLflow logs the errors that it also raises, and each step of creating a database."""
    return not _is_sweep_client_call.get() or environment_variables.MLFLOW_LOGGING_LEVEL.is_set()


def _install_overrides() -> None:
    for name, value in DEFAULT_SETTINGS.items():
        _override_setting(name, value)
    _override_setting("MLFLOW_DISABLE_TELEMETRY", True, force=True)
    for handler in logging.getLogger("mlflow").handlers:  # which alembic's logger shares
        handler.addFilter(_should_log)


_install_overrides()
