"""Synchronize a sweep's directory with its copy on the head node.

A study is never overwritten by one that lacks some of its successful trials.
"""

import json
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sweeps.cluster import discovery
from sweeps.cluster.head_commands import HEAD_STORE
from sweeps.cluster.ssh_client import HeadNode
from sweeps.engine.storage.atomic import open_atomically
from sweeps.engine.storage.errors import CorruptDatabaseError
from sweeps.engine.storage.paths import SweepDirectory
from sweeps.engine.storage.preflight import refuse_foreign_paths
from sweeps.engine.storage.snapshot import (
    BUSY_TIMEOUT_SECONDS,
    StudySnapshot,
    read_database,
    write_backup,
)
from sweeps.engine.storage.trial_files import TRIAL_FILES, TrialFiles
from trainables.errors import BadInput

# Any other file in a sweep's directory is the user's or is machine-specific. The study is
# copied separately and last, so that it never refers to a file that has not arrived.
TRIAL_FILTER = [
    "--prune-empty-dirs",
    "--include=/[-0-9]*/",
    *(f"--include=/[-0-9]*/{name}" for name in TRIAL_FILES),
    "--exclude=*",
]


@contextmanager
def download_study(head: HeadNode, directory: SweepDirectory) -> Iterator[SweepDirectory]:
    """Yield a temporary directory with a copy of the head's study.db, if that exists."""
    with tempfile.TemporaryDirectory() as temporary_path:
        remote_copy = SweepDirectory(Path(temporary_path))
        if content := head.run_command("print_study", directory_name=directory.path.name):
            remote_copy.study.write_bytes(content)
        yield remote_copy


def pull_sweep(head: HeadNode, directory: SweepDirectory) -> bool:
    """Download the sweep unless the local copy is ahead. Return whether the head has the sweep."""
    remote_path = _get_remote_path(directory)
    with download_study(head, directory) as remote_copy:
        remote_snapshot = read_database(remote_copy)
        if not remote_snapshot.definition:
            return False
        if _is_local_ahead(head, directory, remote_snapshot):
            return True
        if not read_database(directory).definition:
            _refuse_foreign_files(directory)
            # If the download is interrupted, this file shows that the sweep wrote the trial files.
            discovery.save_cluster_config(directory, head)
        listing = head.run_command("print_directory_entries", directory=remote_path)
        remote_names = json.loads(listing)
        for path in _get_trial_directories(directory, remote_snapshot):
            if path.name in remote_names:
                path.mkdir(exist_ok=True)
                head.download_directory(f"{remote_path}/{path.name}", path, *TRIAL_FILTER)
        log_filter = f"--include=/{remote_copy.log.name}", "--exclude=*"
        head.download_directory(remote_path, remote_copy.path, *log_filter)
        _merge_log(remote_copy.log, directory.log)
        directory.study.with_suffix(".db-journal").unlink(missing_ok=True)
        with open_atomically(directory.study) as target, remote_copy.study.open("rb") as source:
            shutil.copyfileobj(source, target)
        write_backup(directory, remote_snapshot)
    return True


def push_sweep(head: HeadNode, directory: SweepDirectory) -> None:
    """Upload the sweep if the local copy is ahead, so that the job on the head resumes it."""
    remote_path = _get_remote_path(directory)
    # If the head's study is corrupt, the job restores it from the head's backup.
    with download_study(head, directory) as remote_copy, suppress(CorruptDatabaseError):
        remote_snapshot = read_database(remote_copy)
        is_local_ahead = _is_local_ahead(head, directory, remote_snapshot)
        local_snapshot = read_database(directory)
        if not local_snapshot.definition:
            _refuse_foreign_files(directory)  # Fail before the job runs, not at the download.
        if not is_local_ahead:
            return
        trial_options = TRIAL_FILTER
        if not remote_snapshot.definition:
            if _has_trials(remote_copy.study):
                raise BadInput(
                    f"~/{remote_path}/study.db on {head} belongs to another program. "
                    "Move it, or choose another --name."
                )
            # The head has no sweep in this directory, so any existing files are the user's.
            trial_options = ["--ignore-existing", *TRIAL_FILTER]
        for path in filter(Path.is_dir, _get_trial_directories(directory, local_snapshot)):
            head.upload_directory(path, f"{remote_path}/{path.name}", *trial_options)
        study_filter = "--include=/study.db", "--include=/study.db-journal", "--exclude=*"
        head.upload_directory(
            directory.path, remote_path, "--ignore-times", "--delete", *study_filter
        )


def _get_trial_directories(directory: SweepDirectory, snapshot: StudySnapshot) -> list[Path]:
    """Return the directories to copy one by one, since rsync would replace a symlinked one."""
    return [directory.trials, *(directory.path / name for name in snapshot.confirmations)]


def _refuse_foreign_files(directory: SweepDirectory) -> None:
    """Raise BadInput if a pull would overwrite files in `directory`, which has no sweep yet."""
    paths = [directory.study] if _has_trials(directory.study) else []
    if not directory.cluster_file.exists():
        candidates = directory.trials, *sorted(directory.path.glob("confirm-*"))
        paths += [path for path in candidates if TrialFiles(path).find_files()]
    refuse_foreign_paths(directory.path, paths)


def _has_trials(study: Path) -> bool:
    if not study.exists():
        return False
    with closing(sqlite3.connect(study, timeout=BUSY_TIMEOUT_SECONDS)) as connection:
        return connection.execute("SELECT 1 FROM trials").fetchone() is not None


def _merge_log(source: Path, target: Path) -> None:
    """Append the lines of `source` that `target` lacks. Each entry starts with its time."""
    if source.exists():
        with target.open("a+b") as file:
            file.seek(0)
            local_counts = Counter(file)
            for line in source.read_bytes().splitlines(keepends=True):
                local_counts[line] -= 1
                if local_counts[line] < 0 and line.endswith(b"\n"):
                    file.write(line)


def _is_local_ahead(
    head: HeadNode, directory: SweepDirectory, remote_snapshot: StudySnapshot
) -> bool:
    """Return whether the local successful trials are a proper superset of the head's."""
    try:
        local_trials = _get_successful_trials(read_database(directory))
        remote_trials = _get_successful_trials(remote_snapshot)
    except CorruptDatabaseError:
        raise BadInput(
            f"{directory.study} is damaged. Run once with --local to restore it from its backup."
        ) from None
    if local_trials - remote_trials and remote_trials - local_trials:
        raise BadInput(
            f"{directory.path} and {head} each have results that the other lacks, and they cannot "
            "be merged. Both are kept. Use another --store for the cluster's results, or another "
            "--name."
        )
    return local_trials > remote_trials


def _get_successful_trials(snapshot: StudySnapshot) -> set[tuple[str, int, float]]:
    """Return the study name, number and finish time of each trial that did not fail."""
    return {
        (study_name, number, record.finished)
        for study_name, study in snapshot.studies.items()
        for number, record in study.records.items()
        if record.state != "failed"
    }


def _get_remote_path(directory: SweepDirectory) -> str:
    """Return the sweep's directory on the head, relative to the remote $HOME."""
    return f"{HEAD_STORE.name}/results/{directory.path.name}"
