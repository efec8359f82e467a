"""The `status`, `logs`, `stop` and `pull` commands, for local and cluster sweeps."""

import json
import os
import socket
import time
from contextlib import suppress

from analysis.tracking.locations import redact_credentials
from sweeps.cli.status import Status
from sweeps.cluster import discovery, sync
from sweeps.cluster.ssh_client import HeadNode
from sweeps.engine.storage.paths import SweepDirectory
from sweeps.engine.storage.store import Store
from trainables.errors import BadInput
from trainables.names import match_name

STOP_TIMEOUT_SECONDS = 30


def _locate_sweep(store: Store, raw_name: str) -> tuple[str, SweepDirectory, HeadNode | None]:
    """Return the sweep's name, its local directory, and its head node if it is on a cluster."""
    try:
        name = match_name(raw_name, store.list_sweep_names(), "sweep")
    except BadInput:
        head, _ = discovery.find_launched_head()
        if head and head.run_command(
            "print_study", directory_name=store.get_directory(raw_name).path.name
        ):
            return raw_name, store.get_directory(raw_name), head
        raise
    directory = store.get_directory(name)
    return name, directory, discovery.get_saved_head(directory)


def format_status(store: Store, raw_name: str) -> list[str]:
    name, directory, head = _locate_sweep(store, raw_name)
    if head is None:
        return Status(directory).format_lines()
    job = head.get_job(name)
    with sync.download_study(head, directory) as download_directory:
        status = Status(download_directory, running=bool(job and job.running))
        return [f"On {head}", *status.format_lines()]


def read_logs(store: Store, raw_name: str) -> str:
    name, directory, head = _locate_sweep(store, raw_name)
    if head and (job := head.get_job(name)):
        content = head.run_command("print_job_logs", job_id=job.id)
    else:
        content = directory.log.read_bytes() if directory.log.exists() else b""
    return redact_credentials(content.decode(errors="replace"))


def stop_sweep(store: Store, raw_name: str) -> str:
    name, directory, head = _locate_sweep(store, raw_name)

    def is_running() -> bool:
        if head is None:
            return directory.is_locked()
        job = head.get_job(name)
        return bool(job and job.running)

    if head and (job := head.get_job(name)) and job.running:
        head.run_command("stop_job", job_id=job.id)
    elif not head and directory.is_locked() and directory.driver_file.exists():
        driver = json.loads(directory.driver_file.read_text())
        if driver["host"] != socket.gethostname():
            raise BadInput(f"{name} runs on {driver['host']}. Stop it there.")
        with suppress(ProcessLookupError):
            os.kill(driver["pid"], driver["signal"])
    else:
        return f"{name} is not running."
    deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
    while is_running():
        if time.monotonic() > deadline:
            return f"{name} is still running {STOP_TIMEOUT_SECONDS} s after the stop request."
        time.sleep(0.5)
    return f"{name} has stopped. Run its script again to resume."


def pull_results(store: Store, raw_name: str) -> None:
    from sweeps.cluster.submission import download_results

    name, _, head = _locate_sweep(store, raw_name)
    head = head or discovery.find_launched_head()[0]
    if head is None:
        raise BadInput("No cluster is running, so there is nothing to pull.")
    if download_results(head, store, name) is None:
        raise BadInput(f"There are no results of {name} on {head}.")


def refresh_results(store: Store, raw_name: str | None) -> None:
    """Download and publish the cluster results of one sweep, or of all if `raw_name` is None."""
    with suppress(BadInput):  # The sweep may exist in MLflow but not in the store.
        names = store.list_sweep_names()
        if raw_name:
            names = [match_name(raw_name, names, "sweep")]
        for name in names:
            if head := discovery.get_saved_head(store.get_directory(name)):
                from sweeps.cluster.submission import download_results

                download_results(head, store, name, quiet=True)
