"""Storage errors, and finding them in the exceptions that libraries wrap around them."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trainables.errors import BadInput

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS)


class StorageError(RuntimeError):
    """The disk is full or failing, or a file is corrupt."""


class CorruptDatabaseError(StorageError):
    """The study database cannot be parsed, or is missing although its backup exists."""


@contextmanager
def translate_disk_errors(root: Path) -> Iterator[None]:
    """Raise StorageError for any exception that a disk or SQLite error caused.

    Tune, Optuna and SQLAlchemy wrap these errors, so the chain of causes is searched. The message
    names `root` if the error has no file name.
    """
    try:
        yield
    except BadInput, StorageError:
        raise
    except Exception as error:
        cause: BaseException | None = error
        while cause:
            path, reason = root, None
            if isinstance(cause, OSError) and cause.errno in DISK_ERRORS:
                path, reason = cause.filename or root, cause.strerror
            elif type(cause) in (sqlite3.OperationalError, sqlite3.DatabaseError):
                reason = str(cause)
            elif isinstance(cause, StorageError):
                raise cause from None
            if reason:
                raise StorageError(
                    f"Cannot write to {path}: {reason}. Finished trials are kept. "
                    "Fix the cause, then run the same command to resume."
                ) from error
            cause = cause.__cause__ or cause.__context__
        raise
