"""The errors that trainers raise, and how the engine classifies them."""

import errno
import re


class BadInput(ValueError):
    """An argument, option or config value is invalid. No training has started."""


# The messages of Ray, Python, NumPy and torch.
_OUT_OF_MEMORY = re.compile(r"MemoryError|(can't|Cannot) allocate memory")
_RESOURCE_ERRNOS = errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EIO


def is_out_of_memory(error_text: str) -> bool:
    """Return whether an error's text or traceback reports that memory has run out."""
    return bool(_OUT_OF_MEMORY.search(error_text))


def is_resource_error(error: BaseException) -> bool:
    """Return whether memory or disk space has run out, in which case the trial is retried."""
    is_os_error = isinstance(error, OSError) and error.errno in _RESOURCE_ERRNOS
    return (
        is_os_error
        or isinstance(error, MemoryError)
        or is_out_of_memory(f"{type(error).__name__}: {error}")
    )


class CheckpointError(Exception):
    """A checkpoint is incompatible with the code, so its training restarts in a new process."""
