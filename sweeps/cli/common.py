"""Options, signal handling and error output shared by scripts and the `latentsweep` command."""

import _thread
import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Annotated

import typer
from typer import Option

from analysis.tracking.locations import redact_credentials
from sweeps.engine.execution.credentials import withhold_credentials
from sweeps.engine.output.console import escape_unencodable_output
from sweeps.engine.storage.errors import StorageError
from trainables.errors import BadInput

SHUTDOWN_TIMEOUT_SECONDS = 10

SetOption = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Fix a field (repeatable).")
]
StoreOption = Annotated[
    Path, Option(metavar="DIR", help="The directory that holds mlflow.db and results/.")
]
TrackingOption = Annotated[
    str | None,
    Option(metavar="URI", help="Another MLflow store or server; default: MLFLOW_TRACKING_URI."),
]


def create_app() -> typer.Typer:
    escape_unencodable_output()  # Call it before any command runs, since --help also prints.
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


@contextmanager
def exit_cleanly() -> Iterator[None]:
    """Convert signals and expected errors to a message and an exit status.

    A second signal, or a shutdown longer than SHUTDOWN_TIMEOUT_SECONDS, exits immediately. That
    is safe because a sweep can resume after a kill at any point.
    """
    gc.set_threshold(50_000)  # Frequent collections slow imports and loading many records.
    received_signals: list[int] = []

    def handle_signal(signal_number: int, frame: object) -> None:
        if received_signals:
            os._exit(128 + signal_number)
        received_signals.append(signal_number)
        timer = threading.Timer(SHUTDOWN_TIMEOUT_SECONDS, os._exit, [128 + signal_number])
        timer.daemon = True
        timer.start()
        raise KeyboardInterrupt

    def reraise_interrupt(unraisable: sys.UnraisableHookArgs) -> None:
        """Python ignores a KeyboardInterrupt that is raised in a finalizer or a fork handler."""
        if unraisable.exc_type is KeyboardInterrupt and received_signals:
            threading.Timer(0.05, _thread.interrupt_main, [received_signals.pop()]).start()
        else:
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = reraise_interrupt
    for signal_number in signal.SIGINT, signal.SIGTERM:
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, handle_signal)
    try:
        with withhold_credentials():
            yield
    except BaseException as error:
        # A library may have wrapped the KeyboardInterrupt in another exception.
        if received_signals and not isinstance(error, SystemExit):
            typer.echo(
                "Interrupted. Finished trials are saved. Run the same command to resume.", err=True
            )
            raise typer.Exit(128 + received_signals[0]) from None
        if isinstance(error, BadInput | StorageError):
            typer.echo(redact_credentials(f"Error: {error}"), err=True)
            raise typer.Exit(2 if isinstance(error, BadInput) else 1) from None
        sys.excepthook = _print_redacted_traceback
        raise


def _print_redacted_traceback(
    error_type: type[BaseException], error: BaseException, frames: TracebackType | None
) -> None:
    """MLflow's errors quote the URL of the request, with its credentials."""
    sys.stderr.write(
        redact_credentials("".join(traceback.format_exception(error_type, error, frames)))
    )
