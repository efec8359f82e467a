"""Measure a command with its child processes, or run jobs in single-threaded processes."""

import os
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
MEMORY_POLL_SECONDS = 2


@dataclass(frozen=True)
class Measurement:
    launch_time: float  # Unix time
    seconds: float
    peak_gigabytes: float  # summed over the process tree, with shared pages counted once


def measure_command(command: list[str], working_directory: Path) -> Measurement:
    """Run `command` to completion. If it fails, exit with the end of its output."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "RAY_ADDRESS": "local"}
    peak_bytes = 0
    with tempfile.TemporaryFile("w+") as log_file:
        launch_time = time.time()
        process = subprocess.Popen(
            command, cwd=working_directory, env=environment, stdout=log_file, stderr=log_file
        )

        def wait_for_exit() -> float:
            process.wait()
            return time.time()

        # Popen.wait(timeout) polls, so a thread blocks in wait() to get the exact exit time.
        with ThreadPoolExecutor(1) as executor:
            exit_time = executor.submit(wait_for_exit)
            while wait([exit_time], timeout=MEMORY_POLL_SECONDS).not_done:
                peak_bytes = max(peak_bytes, _measure_tree_memory(process.pid))
        if process.returncode:
            log_file.seek(0)
            raise SystemExit(
                f"{command} exited with code {process.returncode}:\n{log_file.read()[-3000:]}"
            )
    return Measurement(launch_time, exit_time.result() - launch_time, peak_bytes / 1e9)


def _measure_tree_memory(pid: int) -> int:
    """Return the proportional set size of process `pid` and its descendants, in bytes."""
    total_bytes = 0
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.Error):
                total_bytes += process.memory_full_info().pss
    return total_bytes


def create_process_pool() -> ProcessPoolExecutor:
    """Return a pool that runs each job in a new single-threaded process, one per core.

    The processes get the same environment variables as a sweep's workers.
    """
    from sweeps.engine.execution.ray_session import LOCAL_ENVIRONMENT
    from trainables.isolation.preloading import THREAD_VARIABLES

    os.environ.update(LOCAL_ENVIRONMENT | dict.fromkeys(THREAD_VARIABLES, "1"))
    return ProcessPoolExecutor(max_tasks_per_child=1)
