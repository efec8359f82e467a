"""The command line of a sweep script."""

import gc
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer import Option

from sweeps.cli.common import SetOption, StoreOption, TrackingOption, create_app, exit_cleanly
from sweeps.cli.run_options import add_run_options, apply_run_options, format_reproduce_options
from sweeps.engine.validation import build_type_error
from sweeps.planning.arguments import normalize_arguments
from sweeps.planning.declaration import SweepDeclaration

OBJECTIVE_OPTION = Option(metavar="METRIC", help="Replace the script's objectives (repeatable).")


def run_script(sweep: SweepDeclaration, argv: Sequence[str] | None) -> NoReturn:
    sweep = _check_arguments(sweep, argv)
    main_module = sys.modules["__main__"]
    module_name = getattr(main_module.__spec__, "name", None)
    script = ("python", "-m", module_name) if module_name else ("python", sys.argv[0])

    def run_command(
        name: Annotated[
            str, Option(help="The name of the results directory and the MLflow experiment.")
        ] = sweep.name,
        sets: SetOption = None,
        search: Annotated[
            list[str] | None,
            Option(metavar="KEY=SPEC", help="Search a field: log:1e-4:1, 0:1, int:2:32 or a,b,c."),
        ] = None,
        maximize: Annotated[list[str] | None, OBJECTIVE_OPTION] = None,
        minimize: Annotated[list[str] | None, OBJECTIVE_OPTION] = None,
        store: StoreOption = Path(),
        tracking_uri: TrackingOption = None,
        local: Annotated[
            bool, Option("--local", help="Run on this machine even if a cluster is running.")
        ] = False,
        cluster: Annotated[
            Path | None, Option(metavar="FILE", help="The cluster to use, if several are running.")
        ] = None,
        **cli_values: Any,
    ) -> None:
        with exit_cleanly():
            from sweeps.cluster.routing import run_plan
            from sweeps.planning.builder import make_plan

            requested = replace(apply_run_options(sweep, cli_values), name=name)
            if maximize or minimize:
                requested = replace(requested, maximize=maximize or (), minimize=minimize or ())
            reproduce_argv = [
                *script,
                *(f"--maximize={metric}" for metric in maximize or ()),
                *(f"--minimize={metric}" for metric in minimize or ()),
                *format_reproduce_options(sweep, cli_values),
            ]
            plan = make_plan(requested, sets or (), search or (), reproduce_argv)
            exit_status = run_plan(plan, store, tracking_uri, local, cluster)
        gc.freeze()  # Collecting the libraries' objects would delay the exit by a second.
        raise typer.Exit(exit_status)

    add_run_options(run_command, sweep)
    app = create_app()
    app.command(help=main_module.__doc__)(run_command)
    app(args=argv, prog_name=" ".join(script))
    raise AssertionError("Typer always raises SystemExit.")


def _check_arguments(sweep: SweepDeclaration, argv: object) -> SweepDeclaration:
    """Return the normalized `sweep` or exit with status 2, before Typer converts its defaults."""
    try:
        with exit_cleanly():
            if isinstance(argv, str) or not isinstance(argv, Sequence | None):
                raise build_type_error("argv", "a list of strings", argv)
            return normalize_arguments(sweep)
    except typer.Exit as error:
        sys.exit(error.exit_code)
