"""Resolves the MLflow tracking URI, redacts its credentials and relocates artifact paths."""

import os
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote, unquote, unquote_to_bytes

from analysis.tracking.keys import LAST_RUN_TAG
from analysis.tracking.uri_credentials import (
    MASK,
    encode_credentials,
    get_registered_uris,
    get_secrets,
    mask_credentials,
    mask_uris_in_text,
    register_uri,
    strip_credentials,
)

# Some servers take the token as the user name.
CREDENTIAL_VARIABLES = (
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
    "MLFLOW_TRACKING_USERNAME",
)
MIN_BARE_SECRET_LENGTH = 6  # a shorter one is masked only in a URI, or it would match other words


def build_sqlite_uri(path: Path) -> str:
    # Surrogates stand for bytes that the locale cannot decode, and SQLAlchemy passes them through.
    quoted = re.sub("[^\udc80-\udcff]+", lambda match: quote(match[0], safe="/:"), path.as_posix())
    return f"sqlite:///{quoted}"


def redact_credentials(text: str) -> str:
    """Mask the credentials in `text`: those in any URI, and this process's own anywhere."""
    secrets = {os.environ.get(f"MLFLOW_TRACKING_{name}", "") for name in ("PASSWORD", "TOKEN")}
    for uri in get_registered_uris():
        text = text.replace(uri, mask_credentials(uri))
        secrets |= get_secrets(uri)
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= MIN_BARE_SECRET_LENGTH:
            text = re.sub(rf"{re.escape(secret)}(?![A-Za-z])", MASK, text)
    return mask_uris_in_text(text)


def relocate_artifacts(database: Path) -> None:
    """Point the absolute artifact URIs in a moved or copied `database` at the adjacent mlruns/."""
    query = """SELECT experiment_id, artifact_location
        FROM experiments JOIN experiment_tags USING (experiment_id) WHERE key = ?"""
    # MLflow itself reports an unreadable database. A read-only one is left unchanged.
    with suppress(sqlite3.Error), closing(sqlite3.connect(database, timeout=60)) as connection:
        for experiment_id, old_uri in connection.execute(query, [LAST_RUN_TAG]).fetchall():
            old_path = Path(os.fsdecode(unquote_to_bytes(old_uri.removeprefix("file://"))))
            new_path = database.parent / "mlruns" / old_path.name
            is_local = old_uri.startswith("file://") and old_path.parent.name == "mlruns"
            if is_local and new_path != old_path and (new_path.exists() or not old_path.exists()):
                _replace_artifact_uri(connection, experiment_id, old_uri, new_path.as_uri())


def _replace_artifact_uri(
    connection: sqlite3.Connection, experiment_id: int, old_uri: str, new_uri: str
) -> None:
    with connection:
        for table, column in ("experiments", "artifact_location"), ("runs", "artifact_uri"):
            connection.execute(
                f"UPDATE {table} SET {column} = replace({column}, ?, ?) WHERE experiment_id = ?",
                (old_uri, new_uri, experiment_id),
            )


class TrackingLocation:
    """The tracking store: `uri`, or else MLFLOW_TRACKING_URI, or else mlflow.db in `store`."""

    def __init__(self, store: Path, uri: str | None) -> None:
        configured_uri = uri or os.environ.get("MLFLOW_TRACKING_URI")
        self.is_default = not configured_uri
        register_uri(configured_uri)
        self.uri = (
            encode_credentials(configured_uri)
            if configured_uri
            else build_sqlite_uri(store / "mlflow.db")
        )
        self.database: Path | None = None  # set if the store is a SQLite file
        if self.uri.startswith("sqlite:///"):
            path, _, query = self.uri.removeprefix("sqlite:///").partition("?")
            self.database = Path(unquote(path)).expanduser().resolve()
            self.uri = build_sqlite_uri(self.database) + (query and f"?{query}")

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http", "databricks"))

    @property
    def is_missing(self) -> bool:
        """Whether the SQLite file does not exist. Connecting would create an empty one."""
        return self.database is not None and not self.database.exists()

    def __str__(self) -> str:
        """Return the URI without credentials. A server's stays valid, for use in links."""
        return (strip_credentials if self.is_server else mask_credentials)(self.uri)
