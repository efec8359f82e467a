"""Updating a directory of generated files, such as a report, without losing the user's files.

A manifest holds the digest of each generated file. Only a file that matches it is deleted.
"""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

MANIFEST_FILE = ".latentsweep-manifest.json"
LOCK_FILE = ".latentsweep.lock"
STAGING_DIRECTORY = ".latentsweep.partial"

Manifest = Mapping[str, list[str]]  # a file's name -> its digest, or two during an update


@contextmanager
def update_output_directory(directory: Path) -> Iterator[Path]:
    """Yield an empty directory, whose files then replace the generated ones in `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    staging = directory / STAGING_DIRECTORY
    with lock_output_directory(directory):
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            _install_files(staging, directory)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def lock_output_directory(directory: Path) -> Iterator[None]:
    """Lock `directory`, so that a report started mid-sweep cannot replace the final one."""
    from filelock import FileLock

    with FileLock(directory / LOCK_FILE):
        yield


def is_foreign_directory(directory: Path) -> bool:
    """Return whether `directory` has content but was never written by latentsweep."""
    if not directory.is_dir():
        return os.path.lexists(directory)
    return any(directory.iterdir()) and not (directory / LOCK_FILE).exists()


def read_manifest(directory: Path) -> Manifest:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads((directory / MANIFEST_FILE).read_bytes()))
    return {}


def _install_files(staging: Path, directory: Path) -> None:
    old_manifest = read_manifest(directory)
    new_manifest = {path.name: [_compute_digest(path)] for path in sorted(staging.iterdir())}
    # Both versions count as generated until the end, in case the process is killed.
    merged = {
        name: [*old_manifest.get(name, ()), *new_manifest.get(name, ())]
        for name in {*old_manifest, *new_manifest}
    }
    _write_manifest(staging, directory, merged)
    conflicts = []
    for path in sorted(directory.iterdir()):
        if path.name not in merged:
            continue
        is_regular = path.is_file() and not path.is_symlink()
        is_generated = is_regular and _compute_digest(path) in merged[path.name]
        if is_generated and path.name not in new_manifest:
            path.unlink()
        elif not is_generated and path.name in new_manifest:
            conflicts.append(path)
    if conflicts:
        _move_conflicts(conflicts, directory)
    for name in new_manifest:
        (staging / name).replace(directory / name)
    _write_manifest(staging, directory, new_manifest)


def _move_conflicts(paths: list[Path], directory: Path) -> None:
    candidates = (directory / f"replaced-{index}" for index in count(1))
    backup_directory = next(path for path in candidates if not os.path.lexists(path))
    backup_directory.mkdir()
    for path in paths:
        path.rename(backup_directory / path.name)
    logging.getLogger(__name__).warning(
        "Moved %s%s to %s, because latentsweep has no record of writing that content.",
        paths[0].name,
        f" and {len(paths) - 1} more" if len(paths) > 1 else "",
        backup_directory,
    )


def _write_manifest(staging: Path, directory: Path, manifest: Manifest) -> None:
    (staging / MANIFEST_FILE).write_text(json.dumps(manifest, indent=1))
    (staging / MANIFEST_FILE).replace(directory / MANIFEST_FILE)


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
