"""Reading a sweep's database without Optuna, and reading and writing its backup."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from analysis.schema import SweepSpec, TrialRecord
from sweeps.engine.storage.atomic import open_atomically
from sweeps.engine.storage.errors import CorruptDatabaseError, StorageError
from sweeps.engine.storage.paths import SweepDirectory
from trainables.errors import BadInput

FORMAT = 1
SEARCH_STUDY = "search"  # the name of the search study
RECORD_KEY = "record"  # the trial attribute that holds its TrialRecord, if any
BUSY_TIMEOUT_SECONDS = 60  # SQLite's timeout on a locked database

# These SQLite errors do not indicate corruption.
_ACCESS_ERRORS = tuple(
    f"SQLITE_{code}" for code in ("BUSY", "LOCKED", "CANTOPEN", "READONLY", "FULL", "IOERR", "PERM")
)
_ENTRIES_QUERY = f"""
    SELECT study_name, key, value_json FROM studies JOIN study_user_attributes USING (study_id)
    UNION ALL
    SELECT study_name, number, value_json
    FROM studies JOIN trials USING (study_id) JOIN trial_user_attributes USING (trial_id)
    WHERE key = '{RECORD_KEY}'
"""


class Entry(NamedTuple):
    """A study attribute or a trial record. The backup has one line for each."""

    study: str
    key: str | int  # an attribute's name, or Optuna's number of a trial
    value: str  # that attribute, or that trial's record, as JSON

    def encode_line(self) -> bytes:
        # The newline comes first, so that a line truncated by a crash does not corrupt the next.
        return f"\n[{json.dumps(self.study)}, {json.dumps(self.key)}, {self.value}]".encode()


@dataclass
class StoredStudy:
    attributes: dict[str, Any] = field(default_factory=dict)
    records: dict[int, TrialRecord] = field(default_factory=dict)  # by Optuna's number


class StudySnapshot:
    """The attributes and trial records of all of a sweep's studies at one point in time."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = [entry for entry in entries if entry.value != "null"]
        self.studies: dict[str, StoredStudy] = defaultdict(StoredStudy)
        for study, key, value in self.entries:
            if isinstance(key, str):
                self.studies[study].attributes[key] = json.loads(value)
        self.definition: dict[str, Any] = self.studies[SEARCH_STUDY].attributes.get(
            "definition", {}
        )
        if self.definition.get("format", FORMAT) > FORMAT:
            raise BadInput("This sweep was stored by a newer latentsweep. Upgrade to open it.")
        for study, key, value in self.entries:
            if isinstance(key, int):
                self.studies[study].records[key] = _parse_record(value)

    @property
    def description(self) -> SweepSpec:
        return SweepSpec(**self.definition["description"])

    @property
    def confirmations(self) -> list[str]:
        """The names of the confirmation studies, oldest first."""
        names = (f"confirm-{number}" for number in count(1))
        return list(takewhile(lambda name: "round" in self.studies[name].attributes, names))

    @property
    def run(self) -> dict[str, Any]:
        """The status of the latest run, or an empty dict if none is stored."""
        return dict(self.studies[SEARCH_STUDY].attributes.get("run", {}))

    def get_records(self, *study_names: str) -> list[TrialRecord]:
        return [
            record
            for name in study_names
            for _, record in sorted(self.studies[name].records.items())
        ]


def _parse_record(text: str) -> TrialRecord:
    # pydantic's parser is far faster, but rejects the lone surrogates that a traceback may hold.
    if "\\ud" in text:
        return TrialRecord(**json.loads(text))
    return TrialRecord.model_validate_json(text)


def read_database(directory: SweepDirectory, check_integrity: bool = False) -> StudySnapshot:
    """Read the database, which is safe while the sweep runs.

    `check_integrity` runs SQLite's integrity check, which covers the tables that only Optuna reads.

    Raises:
        CorruptDatabaseError: The database is corrupt, or is missing although a backup exists.
        StorageError: The database cannot be accessed.
    """
    path = directory.study
    has_backup = directory.backup.exists()
    try:
        snapshot = StudySnapshot(_read_entries(path, check_integrity) if path.exists() else [])
        if has_backup and not snapshot.definition:
            raise sqlite3.DatabaseError("it is missing or empty")
        return snapshot
    except (sqlite3.DatabaseError, json.JSONDecodeError, ValidationError) as error:
        reason = str(error).partition("\n")[0]
        if getattr(error, "sqlite_errorname", "").startswith(_ACCESS_ERRORS):
            raise StorageError(f"Cannot read {path}: {reason}.") from None
        if has_backup:
            advice = "Run the sweep's script again to rebuild it from its backup."
        else:
            advice = f"{directory.backup.name} is missing too, so restore the file from a copy."
        raise CorruptDatabaseError(f"{path} is damaged: {reason}. {advice}") from None


def _read_entries(path: Path, check_integrity: bool) -> list[Entry]:
    with closing(sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS)) as connection:
        if check_integrity:
            (result,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
            if result != "ok":
                raise sqlite3.DatabaseError("it fails SQLite's integrity check")
        rows = connection.execute(_ENTRIES_QUERY).fetchall()
    return list(map(Entry._make, rows))


def read_sweep(directory: SweepDirectory) -> tuple[SweepSpec, list[TrialRecord]]:
    """Return the spec, and the records of the search and of every confirmation."""
    snapshot = read_database(directory)
    if not snapshot.definition:
        raise BadInput(f"The sweep in {directory.path} has not started yet.")
    return snapshot.description, snapshot.get_records(SEARCH_STUDY, *snapshot.confirmations)


def read_backup(directory: SweepDirectory) -> StudySnapshot:
    entries = []
    for line in directory.backup.read_bytes().splitlines():
        with suppress(ValueError, TypeError):  # a crash may have truncated the line
            study, key, value = json.loads(line)
            entries.append(Entry(study, key, json.dumps(value)))
    return StudySnapshot(entries)


def write_backup(directory: SweepDirectory, snapshot: StudySnapshot) -> None:
    with open_atomically(directory.backup) as file:
        file.writelines(entry.encode_line() for entry in snapshot.entries)


def add_to_backup(directory: SweepDirectory, entry: Entry) -> None:
    with directory.backup.open("ab") as file:
        file.write(entry.encode_line())
        file.flush()
        os.fsync(file.fileno())
