"""The environment variables and credentials that the client passes to its job on the head."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from analysis.tracking.uri_credentials import has_credentials
from sweeps.cluster.head_commands import CREDENTIALS_DESCRIPTOR, HEAD_STORE
from sweeps.engine.execution.credentials import remove_credentials
from sweeps.engine.plan import Plan
from sweeps.engine.storage.store import Store
from sweeps.engine.tracking.provenance import SOURCE_VARIABLE, get_source_tags

JOB_VARIABLE = "LATENTSWEEP_JOB"  # It is set when the script runs as the job.
LOOPBACK_HOSTS = "localhost", "127.0.0.1", "::1"


class JobSettings(NamedTuple):
    store: Path
    tracking_uri: str | None
    checkpoints: str | None  # replaces the plan's URI, which has no credentials on the head


def is_team_server(store: Store) -> bool:
    """Return whether MLflow is a server that the head can publish to as well."""
    parts = urlsplit(store.tracking.uri)
    return parts.scheme.startswith("http") and parts.hostname not in LOOPBACK_HOSTS


def get_job_variables(store: Store) -> dict[str, str]:
    """Return the job's environment variables, which Ray logs and every trial inherits."""
    variables = {JOB_VARIABLE: "1", SOURCE_VARIABLE: json.dumps(get_source_tags())}
    return remove_credentials(_get_tracking_variables(store)) | variables


def get_job_credentials(plan: Plan, store: Store) -> dict[str, Any]:
    """Return the secrets that only the job's driver may read, with `load_job_settings`."""
    return {
        "tracking_uri": store.tracking.uri if is_team_server(store) else None,
        "checkpoints": plan.checkpoints if has_credentials(plan.checkpoints or "") else None,
        "variables": _get_tracking_variables(store),
    }


def load_job_settings() -> JobSettings | None:
    """In a job, read its credentials once and set MLflow's variables. Elsewhere, return None."""
    if not os.environ.get(JOB_VARIABLE):
        return None
    with os.fdopen(CREDENTIALS_DESCRIPTOR, "rb") as file:
        credentials = json.load(file)
    os.environ.update(credentials["variables"])
    return JobSettings(HEAD_STORE, credentials["tracking_uri"], credentials["checkpoints"])


def _get_tracking_variables(store: Store) -> dict[str, str]:
    if not is_team_server(store):
        return {}
    return {name: os.environ[name] for name in os.environ if name.startswith("MLFLOW_TRACKING_")}
