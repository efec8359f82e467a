"""Time sweep scripts and `latentsweep` commands from launch to exit."""

import importlib
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.processes import measure_command
from benchmarks.tables import print_header, print_row
from sweeps.engine.storage.snapshot import SEARCH_STUDY, read_database
from sweeps.engine.storage.store import Store

LATENTSWEEP = str(Path(sys.executable).with_name("latentsweep"))
COMMANDS = "--help", "list", "status", "logs", "stop", "export", "report", "ui"
REPEATED_COMMANDS = "--help", "list", "status"
SIZES = "small", "default", "ten times"
SMALL_SWEEP_OPTIONS = "--trials 4 --seeds 1 --confirm-seeds 2"


def time_command(command: str, sweep_name: str, store_directory: Path) -> float:
    """Return the seconds that `latentsweep COMMAND` takes.

    `ui` is timed until it prints its link. REPEATED_COMMANDS use the median of five runs.
    """
    argv = [LATENTSWEEP, command]
    if command not in ("--help", "list"):
        argv.append(sweep_name)
    if command != "ui":
        repeat_count = 5 if command in REPEATED_COMMANDS else 1
        return statistics.median(
            measure_command(argv, store_directory).seconds for _ in range(repeat_count)
        )
    start_time = time.time()
    with subprocess.Popen(argv, cwd=store_directory, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline().startswith(b"http")
        seconds = time.time() - start_time
        server.terminate()
    return seconds


def time_sweep(command_line: str, store_directory: Path) -> str:
    """Return a table cell: the total seconds and, in parentheses, those until the first result."""
    script, *options = shlex.split(command_line)
    store_directory.mkdir(parents=True, exist_ok=True)
    argv = [sys.executable, "-m", f"sweeps.{script}", *options]
    measurement = measure_command(argv, store_directory)
    store = Store(store_directory)
    snapshots = [read_database(store.get_directory(name)) for name in store.list_sweep_names()]
    first_result_time = min(
        record.finished for snapshot in snapshots for record in snapshot.get_records(SEARCH_STUDY)
    )
    return f"{measurement.seconds:.0f} ({first_result_time - measurement.launch_time:.0f})"


def build_size_options(script: str, short_training_options: str) -> tuple[str, str, str]:
    """Return the command-line options of `script` for each of SIZES."""
    sweep = importlib.import_module(f"sweeps.{script}").sweep
    # A grid has a fixed number of trials, so it is scaled by its seed count instead.
    scaled = f"--trials {10 * sweep.trials}" if sweep.trials else f"--seeds {10 * sweep.seeds}"
    return (
        f"{SMALL_SWEEP_OPTIONS} {short_training_options}",
        "",
        f"{scaled} {short_training_options}",
    )


def print_script_row(root_directory: Path, script: str, size_options: Sequence[str]) -> None:
    cells = [
        time_sweep(f"{script} {options}", root_directory / script / size)
        for options, size in zip(size_options, SIZES, strict=True)
    ]
    print_row(f"`{script}`", *cells)


def print_settings_table(
    root_directory: Path, model: str, settings: Sequence[str], sweep_command: str
) -> None:
    """Time one training and one sweep for each space-separated list of FIELD=VALUE settings."""
    print_header("Settings", f"`train {model}`", f"`{sweep_command}`")
    for assignments in settings:
        options = [f"--set={assignment}" for assignment in assignments.split()]
        store_directory = Path(tempfile.mkdtemp(dir=root_directory))
        training = measure_command([LATENTSWEEP, "train", model, *options], store_directory)
        command_line = f"{sweep_command} --confirm-seeds 0 {shlex.join(options)}"
        sweep_cell = time_sweep(command_line, store_directory)
        label = f"`{assignments}`" if assignments else "Defaults"
        print_row(label, f"{training.seconds:.0f}", sweep_cell)
