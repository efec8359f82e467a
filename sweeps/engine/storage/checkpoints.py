"""Storing long trials' checkpoints in their trial directories or on an external file system."""

import hashlib
import io
import json
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from analysis.tracking.locations import redact_credentials
from analysis.tracking.uri_credentials import encode_credentials, register_uri, strip_credentials
from sweeps.engine.storage.atomic import open_atomically
from sweeps.engine.storage.errors import StorageError
from trainables.errors import BadInput
from trainables.protocol import Checkpoint

CHECKPOINT_FILE = "checkpoint.zip"
EXTERNAL_MARKER_FILE = "checkpoint.elsewhere"  # empty; shows that an external checkpoint exists
CHECKPOINT_FILES = (CHECKPOINT_FILE, EXTERNAL_MARKER_FILE)
SEGMENT_MEMBER = "leg"  # the zip member that holds `Checkpoint.segment`

Params = Mapping[str, Any]


def _digest_params(params: Params) -> str:
    """Identify a trial's parameters, which can differ between copies of a sweep with one id."""
    return hashlib.sha256(json.dumps(params, sort_keys=True).encode()).hexdigest()[:12]


class CheckpointStore:
    """Stores each trial's latest checkpoint as a zip archive under `root`."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def write_checkpoint(self, trial: int, params: Params, checkpoint: Checkpoint) -> None:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(SEGMENT_MEMBER, str(checkpoint.segment))
            archive.comment = _digest_params(params).encode()
            for seed, state in checkpoint.seeds.items():
                archive.writestr(f"seed_{seed}", state)
        self._write_archive(trial, params, buffer.getvalue())

    def read_checkpoint(
        self, trial: int, params: Params, seeds: tuple[int, ...]
    ) -> Checkpoint | None:
        """Return None if the checkpoint is missing, corrupt or was written for other `params`."""
        try:
            with zipfile.ZipFile(io.BytesIO(self._read_archive(trial, params))) as archive:
                if archive.comment.decode() != _digest_params(params):
                    return None
                states = {seed: archive.read(f"seed_{seed}") for seed in seeds}
                return Checkpoint(int(archive.read(SEGMENT_MEMBER)), states)
        except FileNotFoundError, KeyError, ValueError, EOFError, zipfile.BadZipFile:
            return None

    def delete_checkpoint(self, trial: int, params: Params) -> None:
        for name in CHECKPOINT_FILES:
            self._get_local_path(trial, name).unlink(missing_ok=True)

    def _write_archive(self, trial: int, params: Params, content: bytes) -> None:
        with open_atomically(self._get_local_path(trial)) as file:
            file.write(content)

    def _read_archive(self, trial: int, params: Params) -> bytes:
        return self._get_local_path(trial).read_bytes()

    def _get_local_path(self, trial: int, name: str = CHECKPOINT_FILE) -> Path:
        return self._root / str(trial) / name


class ExternalCheckpointStore(CheckpointStore):
    """Stores checkpoints at `location`: a path, or a URI that Arrow opens, such as s3://bucket."""

    def __init__(self, root: Path, location: str, sweep_id: str) -> None:
        from pyarrow import fs

        super().__init__(root)
        register_uri(location)
        self._redacted_location = strip_credentials(location).partition("?")[0]
        try:
            uri = location if "://" in location else Path(location).expanduser().resolve().as_uri()
            self._filesystem, base_path = fs.FileSystem.from_uri(encode_credentials(uri))
            self._directory = f"{base_path.rstrip('/')}/{sweep_id}/{root.name}"
            self._filesystem.create_dir(self._directory)
            probe_path = f"{self._directory}/{uuid.uuid4().hex}"
            self._filesystem.open_output_stream(probe_path).close()
            self._filesystem.delete_file(probe_path)
        except (OSError, ValueError) as error:
            reason = redact_credentials(str(error))
            raise BadInput(
                f"Cannot keep checkpoints at {self._redacted_location}: {reason}"
            ) from None

    def delete_checkpoint(self, trial: int, params: Params) -> None:
        super().delete_checkpoint(trial, params)
        with suppress(OSError):  # The trial has finished, so a leftover file is never read.
            self._filesystem.delete_file(self._get_external_path(trial, params))

    def _write_archive(self, trial: int, params: Params, content: bytes) -> None:
        path = self._get_external_path(trial, params)
        with self._translate_errors():
            with self._filesystem.open_output_stream(f"{path}.partial") as file:
                file.write(content)
            self._filesystem.move(f"{path}.partial", path)
        marker_path = self._get_local_path(trial, EXTERNAL_MARKER_FILE)
        marker_path.parent.mkdir(parents=True, exist_ok=True)
        marker_path.touch()

    def _read_archive(self, trial: int, params: Params) -> bytes:
        path = self._get_external_path(trial, params)
        with self._translate_errors(), suppress(FileNotFoundError):
            return bytes(self._filesystem.open_input_stream(path).read())
        # An earlier run without `location` may have written a local checkpoint.
        return super()._read_archive(trial, params)

    def _get_external_path(self, trial: int, params: Params) -> str:
        return f"{self._directory}/{trial}-{_digest_params(params)}.zip"

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = redact_credentials(str(error))
            raise StorageError(
                f"Cannot use the checkpoints at {self._redacted_location}: {reason}"
            ) from None
