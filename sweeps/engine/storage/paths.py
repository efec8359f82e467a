"""The paths in a sweep's directory, and the lock on it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from analysis.output_directory import is_foreign_directory
from analysis.store_layout import BACKUP_FILE, STUDY_FILE, read_sweep_id
from sweeps.engine.storage.preflight import require_writable_directory
from trainables.errors import BadInput


@dataclass(frozen=True)
class SweepDirectory:
    path: Path

    @property
    def study(self) -> Path:
        return self.path / STUDY_FILE

    @property
    def backup(self) -> Path:
        return self.path / BACKUP_FILE

    @property
    def cluster_file(self) -> Path:
        """Identifies the cluster, and exists while results may remain to be downloaded from it."""
        return self.path / "cluster.json"

    @property
    def driver_file(self) -> Path:
        return self.path / "driver.json"

    @property
    def lock_file(self) -> Path:
        """Created before any other file and never deleted, so it also marks the directory."""
        return self.path / "driver.lock"

    @property
    def log(self) -> Path:
        return self.path / "log.txt"

    @property
    def trials(self) -> Path:
        return self.path / "trials"

    @property
    def report(self) -> Path:
        return self.path / "report"

    @property
    def has_sweep(self) -> bool:
        return any(map(os.path.exists, [self.study, self.backup, self.cluster_file]))

    def create_directory(self) -> None:
        require_writable_directory(self.path)

    def find_foreign_paths(self) -> list[Path]:
        """Return the paths that a sweep would write to, if no sweep has used this directory."""
        if self.lock_file.exists() or read_sweep_id(self.path):
            return []
        files = self.study, self.backup, self.cluster_file, self.driver_file, self.log
        directories = [self.trials, *sorted(self.path.glob("confirm-[0-9]*"))]
        if not (self.path / ".report.lock").exists():  # left by an older `latentsweep report`
            directories.append(self.report)
        return [*filter(os.path.lexists, files), *filter(is_foreign_directory, directories)]

    @contextmanager
    def acquire_lock(self, timeout_seconds: float = 1) -> Iterator[None]:
        """Hold the sweep's lock, which the operating system releases if the process is killed.

        Raises:
            BadInput: Another process still holds the lock after `timeout_seconds`.
        """
        from filelock import FileLock, Timeout

        try:
            # The timeout is not zero because `is_locked` holds the lock briefly.
            lock = FileLock(self.lock_file).acquire(timeout_seconds)
        except Timeout:
            raise BadInput(f"Another process is running the sweep in {self.path}.") from None
        with lock:
            yield

    def is_locked(self) -> bool:
        from filelock import FileLock, Timeout

        if not self.lock_file.exists():  # acquiring the lock would create it
            return False
        try:
            with FileLock(self.lock_file).acquire(0.05):
                return False
        except OSError as error:  # any error but Timeout means that the store is read-only
            return isinstance(error, Timeout)
