"""Locates a sweep's directory in a store and reads its id. The engine writes these files."""

import json
import os
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

STUDY_FILE = "study.db"
BACKUP_FILE = "backup.jsonl"
_DEFINITION_QUERY = """
    SELECT value_json FROM studies JOIN study_user_attributes USING (study_id)
    WHERE study_name = 'search' AND key = 'definition'
"""


def escape_sweep_name(name: str) -> str:
    """Return the name of the sweep's directory in results/ and in mlruns/."""
    escaped = re.sub(r'[/\\:*?"<>|%]|^\.|[. ]$', lambda match: f"%{ord(match[0]):02X}", name)
    return os.fsdecode(escaped.encode(errors="surrogateescape"))  # UTF-8 on disk, in any locale


def get_sweep_directory(store: Path, name: str) -> Path:
    return store / "results" / escape_sweep_name(name)


def read_sweep_id(directory: Path) -> str | None:
    """Return the id in the study, or else in its backup. None if `directory` holds no sweep."""
    with suppress(OSError, sqlite3.Error, ValueError, TypeError, KeyError):
        uri = f"{(directory / STUDY_FILE).resolve().as_uri()}?mode=rw"  # never creates the file
        with closing(sqlite3.connect(uri, timeout=60, uri=True)) as connection:
            (definition,) = connection.execute(_DEFINITION_QUERY).fetchone()
        return str(json.loads(definition)["id"])
    with (
        suppress(OSError, ValueError, TypeError, KeyError),
        (directory / BACKUP_FILE).open("rb") as file,
    ):
        for line in file:
            if line.startswith(b'["search", "definition", '):
                return str(json.loads(line)[2]["id"])
    return None
