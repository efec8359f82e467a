"""The first line of a run, and the verdict at its end."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from analysis import summary
from analysis.report.reproduction import format_reproduce_command
from analysis.results import Results
from analysis.tracking.locations import redact_credentials
from sweeps.engine.output.console import create_plain_console, print_table
from sweeps.engine.output.log import log_message
from sweeps.engine.plan import Plan
from sweeps.engine.storage.store import Store

if TYPE_CHECKING:
    from analysis.tracking.reader import PublishedSweep

DEFAULT_UI_PORT = 5000


def print_opening(plan: Plan, location: str) -> None:
    description = plan.description
    trials = summary.format_count(plan.trials, "trial")
    seeds = summary.format_count(len(description.seeds), "seed")
    objectives = " and ".join(map(str, description.objectives))
    log_message(f"Running {description.name} on {location}: {trials} × {seeds} to {objectives}")


def print_summary(results: Results, store: Store, sweep: PublishedSweep) -> None:
    """Print the verdict, and how to open the sweep in MLflow."""
    from analysis.tracking.saved_view import build_view_link

    console = create_plain_console()
    _print_verdict(console, results, store)
    if store.tracking.is_server:
        console.print(f"MLflow: {build_view_link(str(store.tracking), sweep)}")
        return
    command = ["latentsweep", "ui", sweep.name]
    if store.root != Path.cwd():
        command += ["--store", str(store.root)]
    if not store.tracking.is_default:
        command += ["--tracking-uri", str(store.tracking)]
    console.print(f"MLflow: run  {shlex.join(command)}  and open")
    console.print(f"        {build_view_link(f'http://127.0.0.1:{DEFAULT_UI_PORT}', sweep)}")


def print_unpublished_summary(results: Results, store: Store, error: Exception) -> None:
    """Print the verdict, and the `error` that prevented publishing to MLflow."""
    _print_verdict(create_plain_console(), results, store)
    reason = redact_credentials(str(error).strip().partition("\n")[0])[:300]
    log_message(f"MLflow at {store.tracking} could not be brought up to date: {reason}")
    log_message("All results are stored. Run the same command again to publish them.")


def _print_verdict(console: Console, results: Results, store: Store) -> None:
    console.print()
    for sentence in summary.format_verdict(results):
        console.print(sentence)
    standings = summary.build_standings_table(results)
    if standings.rows:
        print_table(standings)
    for objective in results.description.objectives:
        for sentence in summary.format_findings(results, objective):
            console.print(sentence)
    failures = [record.failure for record in results.records if record.failure]
    if errors := [failure for failure in failures if failure.kind != "diverged"]:
        log_message(f"The first error:\n{errors[0].reason.rstrip()}")
    if command := format_reproduce_command(results):
        console.print(f"Reproduce: {command}")
    console.print(f"Report: {store.get_directory(results.description.name).report / 'report.html'}")
