"""A directory of sweeps, with the MLflow store that they are published to."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from analysis.store_layout import escape_sweep_name, get_sweep_directory
from analysis.tracking.locations import TrackingLocation
from sweeps.engine.storage.paths import SweepDirectory
from sweeps.engine.storage.preflight import (
    refuse_foreign_paths,
    require_readable_database,
    require_writable_directory,
)
from trainables.errors import BadInput
from trainables.names import match_name

MAX_DIRECTORY_NAME_BYTES = 200
TRACKING_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql", "http", "https", "databricks")


class Store:
    def __init__(self, root: Path, tracking_uri: str | None = None) -> None:
        self.root = root.expanduser().resolve()
        self.tracking = TrackingLocation(self.root, tracking_uri)

    def get_directory(self, name: str) -> SweepDirectory:
        _check_name(name)
        return SweepDirectory(get_sweep_directory(self.root, name))

    def get_artifact_location(self, name: str) -> str | None:
        """Return the artifact URI for a new experiment, or None if the server chooses it."""
        base_path = self.tracking.database.parent if self.tracking.database else self.root
        directory = base_path / "mlruns" / escape_sweep_name(name)
        return None if self.tracking.is_server else directory.as_uri()

    def list_sweep_names(self) -> list[str]:
        directories = map(SweepDirectory, self.root.glob("results/*/"))
        escaped_names = [directory.path.name for directory in directories if directory.has_sweep]
        if not escaped_names:
            raise BadInput(f"{self.root} holds no sweep. Pass the store's directory with --store.")
        return sorted(unquote(os.fsencode(name)) for name in escaped_names)

    def find_directory(self, name: str) -> SweepDirectory:
        return self.get_directory(match_name(name, self.list_sweep_names(), "sweep"))

    def check_tracking_uri(self) -> None:
        if re.split(r"[:+]", self.tracking.uri)[0] not in TRACKING_SCHEMES:
            raise BadInput(
                f"MLflow cannot track to {self.tracking}. Give a database or a server, "
                "such as sqlite:///mlflow.db or http://host:5000."
            )

    def prepare_directory(self, name: str) -> SweepDirectory:
        """Create the sweep's directory. Raise BadInput if the sweep could not write its results."""
        directory = self.get_directory(name)
        self.check_tracking_uri()
        if self.tracking.database:
            require_writable_directory(self.tracking.database.parent)
            require_readable_database(self.tracking.database)
        for database in filter(None, [self.tracking.database, directory.study]):
            if database.exists() and not os.access(database, os.W_OK):
                raise BadInput(f"Cannot write to {database}: it is read-only.")
        directory.create_directory()
        refuse_foreign_paths(directory.path, directory.find_foreign_paths())
        return directory


def _check_name(name: str) -> None:
    if not name.strip() or not name.isprintable():
        raise BadInput(f"A sweep's name must be printable text, not {name!r}.")
    if len(os.fsencode(escape_sweep_name(name))) > MAX_DIRECTORY_NAME_BYTES:
        raise BadInput(
            f"A sweep's name is limited to {MAX_DIRECTORY_NAME_BYTES} bytes: {name[:40]}..."
        )
