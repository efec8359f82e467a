"""Start MLflow's server without a database's password in any process's arguments or environment.

Run as a script, this file reads variables from stdin and then runs a module as `python -m` would.
"""

import json
import os
import runpy
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from analysis.tracking.uri_credentials import has_credentials
from sweeps.engine.execution.credentials import remove_credentials

BACKEND_VARIABLE = "MLFLOW_BACKEND_STORE_URI"


def start_ui_server(uri: str, host: str, port: int, **options: Any) -> subprocess.Popen[bytes]:
    """Start a server for the database at `uri`. `options` are passed to Popen."""
    argv = ["mlflow", "server", "--host", host, "--port", str(port), "--workers", "1"]
    variables = {
        BACKEND_VARIABLE: uri,
        "MLFLOW_DISABLE_TELEMETRY": "true",
        # Job execution starts nine processes that a sweep never uses.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    if has_credentials(uri):
        return _start_module(argv, variables, **options)
    environment = remove_credentials(os.environ) | variables
    return subprocess.Popen([sys.executable, "-m", *argv], env=environment, **options)


def _start_module(
    argv: Sequence[str], variables: Mapping[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", __file__, *argv]
    environment = remove_credentials(os.environ)
    process = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, **options)
    assert process.stdin
    with process.stdin:
        process.stdin.write(json.dumps(variables).encode())
    return process


def _start_worker(
    command: list[str], extra_env: dict[str, str], **_: object
) -> subprocess.Popen[bytes]:
    """Replace MLflow's start of `python -m uvicorn`, which passes the URI in the environment."""
    return _start_module(command[2:], extra_env)


def _run_module() -> None:
    os.environ.update(json.load(sys.stdin))
    del sys.argv[0]
    if sys.argv[0] == "mlflow":
        import mlflow.server

        mlflow.server._exec_cmd = _start_worker  # type: ignore[attr-defined, assignment]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _run_module()
