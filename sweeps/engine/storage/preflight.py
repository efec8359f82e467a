"""Checks, before any training, that the store is writable and holds no conflicting files."""

import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from trainables.errors import BadInput


def refuse_foreign_paths(directory: Path, paths: Sequence[Path]) -> None:
    """Raise BadInput if `paths`, the files in `directory` from another source, is not empty."""
    if paths:
        names = ", ".join(path.name for path in paths)
        raise BadInput(
            f"{directory} already holds {names}, which this sweep did not write and would modify. "
            "Move these paths, or choose another --name or --store."
        )


def require_writable_directory(path: Path) -> None:
    """Create the directory if necessary, and raise BadInput unless it is writable."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        reason = "it is not a directory" if isinstance(error, FileExistsError) else error.strerror
        raise BadInput(
            f"Cannot write to {path}: {reason}. Fix the path, or choose another --store."
        ) from None


def require_readable_database(path: Path) -> None:
    """Raise BadInput if MLflow's database at `path` exists and SQLite cannot read it."""
    if not path.exists():
        return
    try:
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            connection.execute("SELECT count(*) FROM sqlite_master")
    except sqlite3.Error as error:
        raise BadInput(
            f"Cannot open {path}: {error}. If it is damaged, rename or delete it. "
            "The next run of each sweep publishes all of its results again."
        ) from None
