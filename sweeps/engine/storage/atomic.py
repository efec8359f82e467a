"""Creating files and databases that are either complete or absent after a crash."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from analysis.tracking.locations import build_sqlite_uri


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file for writing, then sync it and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f"{path.name}.partial")
    try:
        with partial_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def ensure_database(path: Path, build_database: Callable[[str], object]) -> None:
    """Create the SQLite database at `path` with `build_database(uri)`, unless it exists.

    It is built in a staging directory, because a partially created schema cannot be opened.
    """
    from filelock import FileLock

    if path.exists():
        return
    with FileLock(path.with_name(f".{path.name}.lock")):
        if not path.exists():
            staging_directory = path.with_name(f".{path.name}.partial")
            shutil.rmtree(staging_directory, ignore_errors=True)
            staging_directory.mkdir()
            # The name is unique because MLflow caches connections by URI.
            staged_path = staging_directory / f"{uuid.uuid4().hex}.db"
            build_database(build_sqlite_uri(staged_path))
            staged_path.rename(path)
            shutil.rmtree(staging_directory, ignore_errors=True)
