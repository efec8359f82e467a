"""Commands that run on the head node and print their results to standard output.

`HeadNode.stream_command` sends this file's source over ssh, followed by a call to one function.
latentsweep is not installed on the head, so this file must not import it.
"""

import asyncio
import json
import os
import shlex
import shutil
import sqlite3
import sys
import tempfile
import time
import uuid
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

HEAD_STORE = Path.home() / "latentsweep"
RAY_UNAVAILABLE_STATUS = 75  # EX_TEMPFAIL
CREDENTIALS_DESCRIPTOR = 9  # This is the highest file descriptor that every shell can redirect.


def print_latest_job(sweep_name: str) -> None:
    """Print the sweep's latest job as JSON, or null if it has none or Ray is not running."""
    try:
        jobs = _create_job_client().list_jobs()
    except SystemExit:
        jobs = []
    sweep_jobs = [job for job in jobs if (job.metadata or {}).get("sweep") == sweep_name]
    fields = None
    if sweep_jobs:
        latest_job = max(sweep_jobs, key=lambda job: job.start_time or 0)
        fields = {
            "id": latest_job.submission_id,
            "running": not latest_job.status.is_terminal(),
            "command": latest_job.metadata["command"],
        }
    print(json.dumps(fields))


def submit_job(
    sweep_name: str,
    upload_path: str,
    command: list[str],
    variables: dict[str, str],
    credentials: dict[str, Any],
) -> None:
    """Run `command` in a copy of `upload_path`/code, delete `upload_path`, and print the job's id.

    Ray logs a job's entrypoint and passes its variables to every worker. So `credentials` go
    into a file with mode 0600, which the job's shell opens and deletes before it runs `command`.
    """
    directory = Path.home() / upload_path
    try:
        client = _create_job_client()
        HEAD_STORE.mkdir(exist_ok=True)
        descriptor, path = tempfile.mkstemp(prefix="credentials-", dir=directory)
        with os.fdopen(descriptor, "w") as file:
            json.dump(credentials, file)
        quoted_path = shlex.quote(path)
        shell_commands = [
            f"exec {CREDENTIALS_DESCRIPTOR}<{quoted_path}",
            f"rm {quoted_path}",
            f"exec {shlex.join(command)} >/dev/null",  # The client prints the verdict.
        ]
        job_id = client.submit_job(
            submission_id=f"latentsweep-{uuid.uuid4().hex[:12]}",
            entrypoint=" && ".join(shell_commands),
            runtime_env={"working_dir": str(directory / "code"), "env_vars": variables},
            metadata={"sweep": sweep_name, "command": shlex.join(command)},
        )
        while Path(path).exists() and not client.get_job_status(job_id).is_terminal():
            time.sleep(0.1)
    finally:
        shutil.rmtree(directory)
    print(job_id)


def print_missing_modules(paths: dict[str, str]) -> None:
    """Print the names of the modules that are neither installed here nor at their `paths`."""
    missing = [
        name
        for name, path in paths.items()
        if not os.access(path, os.R_OK) and not find_spec(name.partition(".")[0])
    ]
    print(json.dumps(missing))


def follow_job(job_id: str) -> None:
    """Stream the job's log until the job ends, then print its final state as one line of JSON."""
    client = _create_job_client()

    async def print_log() -> None:
        async for text in client.tail_job_logs(job_id):
            print(text, end="", flush=True)

    asyncio.run(print_log())
    info = client.get_job_info(job_id)
    result = {
        "state": info.status.value,
        "exit_code": info.driver_exit_code,
        "message": info.message,
    }
    print(f"\n{json.dumps(result)}")


def print_job_logs(job_id: str) -> None:
    print(_create_job_client().get_job_logs(job_id), end="")


def stop_job(job_id: str) -> None:
    _create_job_client().stop_job(job_id)


def print_directory_entries(directory: str) -> None:
    """Print the names in `directory`, which is relative to the home directory."""
    print(json.dumps([path.name for path in (Path.home() / directory).iterdir()]))


def print_study(directory_name: str) -> None:
    """Print a consistent copy of the sweep's database, or nothing if there is none."""
    path = HEAD_STORE / "results" / directory_name / "study.db"
    if path.exists():
        try:
            with closing(sqlite3.connect(path, timeout=60)) as source:
                backup = sqlite3.connect(":memory:")
                source.backup(backup)
            content = backup.serialize()
        except sqlite3.DatabaseError:
            content = path.read_bytes()  # The client detects and reports the corruption.
        sys.stdout.buffer.write(content)


def _create_job_client() -> Any:
    from ray.job_submission import JobSubmissionClient

    try:
        return JobSubmissionClient("http://127.0.0.1:8265")
    except ConnectionError:
        raise SystemExit(RAY_UNAVAILABLE_STATUS) from None
