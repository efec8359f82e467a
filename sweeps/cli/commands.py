"""The `latentsweep` command. Each subcommand imports only what it needs, to start quickly."""

import json
import math
import sys
from contextlib import redirect_stdout
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, cast

import typer
from typer import Argument, Option

from sweeps.cli.common import SetOption, StoreOption, TrackingOption, create_app, exit_cleanly
from sweeps.engine.storage.store import Store
from trainables.field_values import FieldParser
from trainables.inputs import parse_assignments
from trainables.names import match_name
from trainables.protocol import Member

app = create_app()
NameArgument = Annotated[str, Argument(help="The sweep's name.")]


@app.command("train")
def train_model(
    model: Annotated[str, Argument(help="A built-in model: bgwm or factored.")],
    sets: SetOption = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
) -> None:
    """Train one model without Ray, and print its final metrics as JSON."""
    from trainables.built_in import BUILT_IN_TRAINERS

    with exit_cleanly():
        trainer = BUILT_IN_TRAINERS[match_name(model, BUILT_IN_TRAINERS, "model")]
        texts = parse_assignments(sets or (), trainer.fields or (), "--set")
        parsers = {name: FieldParser.from_defaults(name, trainer.defaults) for name in texts}
        config = trainer.resolve(
            {name: parsers[name].parse_text(text) for name, text in texts.items()}
        )
        trainer = trainer.prepared([config])
        import torch

        torch.set_num_threads(1)  # As on a worker. More threads do not speed up one small model.
        device = "cuda" if trainer.can_use_gpu() and torch.cuda.is_available() else "cpu"
        with redirect_stdout(sys.stderr):  # An environment may print, and stdout must be JSON.
            (outcome,) = trainer.train([Member(config, seed)], device)
    metrics = {
        name: value if math.isfinite(value) else None for name, value in outcome.metrics.items()
    }
    print(json.dumps(metrics, indent=2))
    if all(value is None for value in metrics.values()):
        typer.echo("The training diverged.", err=True)
        raise typer.Exit(1)


@app.command("list")
def list_sweeps(store: StoreOption = Path()) -> None:
    """Show every sweep in the store."""
    from sweeps.cli.status import build_overview_table
    from sweeps.engine.output.console import print_table

    with exit_cleanly():
        print_table(build_overview_table(Store(store)))


@app.command("status")
def show_status(name: NameArgument, store: StoreOption = Path()) -> None:
    """Show a sweep's state, progress and failures."""
    from sweeps.cli import sweep_control

    with exit_cleanly():
        print(*sweep_control.format_status(Store(store), name), sep="\n")


@app.command("logs")
def show_logs(name: NameArgument, store: StoreOption = Path()) -> None:
    """Print a sweep's progress and errors so far."""
    from sweeps.cli import sweep_control

    with exit_cleanly():
        print(sweep_control.read_logs(Store(store), name), end="")


@app.command("stop")
def stop_sweep(name: NameArgument, store: StoreOption = Path()) -> None:
    """Stop a running sweep. Its finished trials are kept."""
    from sweeps.cli import sweep_control

    with exit_cleanly():
        print(sweep_control.stop_sweep(Store(store), name))


@app.command("pull")
def pull_results(
    name: NameArgument, store: StoreOption = Path(), tracking_uri: TrackingOption = None
) -> None:
    """Download a sweep's current results from the cluster, and publish them locally."""
    from sweeps.cli import sweep_control

    with exit_cleanly():
        sweep_control.pull_results(Store(store, tracking_uri), name)


@app.command("export")
def export_results(name: NameArgument, store: StoreOption = Path()) -> None:
    """Print a sweep's results as CSV, one row per trial and seed."""
    from analysis.tables import write_csv
    from analysis.tidy import build_tidy_rows
    from sweeps.engine.storage.snapshot import read_sweep

    with exit_cleanly():
        spec, records = read_sweep(Store(store).find_directory(name))
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")  # CSV is UTF-8 in any locale.
    write_csv(sys.stdout, *build_tidy_rows(spec, records))


@app.command("report")
def rebuild_report(
    name: NameArgument, store: StoreOption = Path(), tracking_uri: TrackingOption = None
) -> None:
    """Rebuild a sweep's report from MLflow, also while the sweep runs."""
    from analysis.report.builder import publish_report
    from sweeps.cli.ui import find_sweep
    from sweeps.engine.output.summary import print_summary

    with exit_cleanly():
        sweep_store = Store(store, tracking_uri)
        published = find_sweep(sweep_store, name)
        directory = sweep_store.get_directory(published.name)
        directory.create_directory()
        results = publish_report(published, directory.report)
    print_summary(results, sweep_store, published)


@app.command("ui")
def start_ui(
    name: Annotated[str | None, Argument(help="Default: the latest sweep.")] = None,
    store: StoreOption = Path(),
    tracking_uri: TrackingOption = None,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="Default: 5000, or any free port.")
    ] = None,
) -> None:
    """Serve the MLflow UI on this machine, and print a link to a sweep's ranked trials."""
    from sweeps.cli.ui import serve_ui

    with exit_cleanly():
        serve_ui(Store(store, tracking_uri), name, port)
