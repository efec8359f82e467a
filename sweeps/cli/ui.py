"""Finding a published sweep, and serving the MLflow UI for it."""

import socket
import subprocess
import tempfile
import time
from contextlib import suppress

import typer

from analysis.tracking.locations import redact_credentials
from analysis.tracking.reader import (
    PublishedSweep,
    create_client,
    find_published_sweep,
    list_published_names,
)
from analysis.tracking.saved_view import build_view_link
from sweeps.cli import sweep_control
from sweeps.cli.ui_server import start_ui_server
from sweeps.engine.output.summary import DEFAULT_UI_PORT
from sweeps.engine.storage.errors import StorageError
from sweeps.engine.storage.snapshot import read_database
from sweeps.engine.storage.store import Store
from trainables.errors import BadInput
from trainables.names import match_name

HOST = "127.0.0.1"
REFRESH_SECONDS = 60  # The interval between downloads of a cluster sweep's results.


def find_sweep(store: Store, name: str | None) -> PublishedSweep:
    """Return the published sweep called `name`, or the latest one if `name` is None."""
    store.check_tracking_uri()
    if not store.tracking.is_missing:
        try:
            client = create_client(store.tracking.uri)
            names = list_published_names(client)
        except Exception as error:  # Each MLflow backend raises different exceptions.
            reason = redact_credentials(str(error))
            raise BadInput(f"Cannot read MLflow at {store.tracking}: {reason}") from None
        if names:
            name = match_name(name, names, "sweep") if name else names[0]
            if sweep := find_published_sweep(client, name, _read_sweep_id(store, name)):
                return sweep
    raise BadInput(
        f"MLflow at {store.tracking} holds no such sweep. Pass its directory with --store."
    )


def _read_sweep_id(store: Store, name: str) -> str:
    """Return the stored id, which distinguishes sweeps of the same name on a shared server."""
    with suppress(StorageError):
        return str(read_database(store.get_directory(name)).definition.get("id", ""))
    return ""


def serve_ui(store: Store, name: str | None, port: int | None) -> None:
    _try_refresh_results(store, name)
    sweep = find_sweep(store, name)
    if store.tracking.is_server:
        print(build_view_link(str(store.tracking), sweep))
        return
    port = _find_free_port(port)
    with tempfile.TemporaryFile() as log:
        server = start_ui_server(
            store.tracking.uri, HOST, port, stdout=log, stderr=subprocess.STDOUT
        )
        try:
            typer.echo("Starting the MLflow UI. Ctrl-C stops it.", err=True)
            while server.poll() is None and not _is_listening(port):
                time.sleep(0.1)
            if server.poll() is None:
                print(build_view_link(f"http://{HOST}:{port}", sweep), flush=True)
            while server.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    server.wait(REFRESH_SECONDS)
                _try_refresh_results(store, name)
            log.seek(0)
            output = redact_credentials(log.read().decode(errors="replace"))
            typer.echo(f"The MLflow server has stopped:\n{output[-2000:]}", err=True)
            raise typer.Exit(1)
        except KeyboardInterrupt:
            pass
        finally:
            server.terminate()
            server.wait()


def _try_refresh_results(store: Store, name: str | None) -> None:
    try:
        sweep_control.refresh_results(store, name)
    except Exception as error:  # The cluster, the disk or MLflow may fail.
        reason = redact_credentials(str(error))
        typer.echo(f"Showing the local results, because the refresh failed. {reason}", err=True)


def _find_free_port(requested_port: int | None) -> int:
    for candidate in [requested_port] if requested_port else [DEFAULT_UI_PORT, 0]:
        with suppress(OSError), socket.create_server((HOST, candidate)) as probe:
            return int(probe.getsockname()[1])
    raise BadInput(f"Port {requested_port} is in use. Omit --port to use a free port.")


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
