"""Choose a temp directory whose path leaves room for the names of Unix sockets."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from trainables.errors import BadInput

MAX_SOCKET_PATH_BYTES = 107 if sys.platform == "linux" else 103
LONGEST_RAY_SOCKET = "/ray/session_2000-01-01_00-00-00_000000_4194304/sockets/plasma_store"
MAX_DIRECTORY_BYTES = MAX_SOCKET_PATH_BYTES - len(LONGEST_RAY_SOCKET)
SYSTEM_DIRECTORIES = "/tmp", "/var/tmp", "/dev/shm"


def get_socket_directory() -> Path:
    """Return the first of RAY_TMPDIR, TMPDIR and SYSTEM_DIRECTORIES that is short and writable.

    Socket paths may be 68 bytes longer than the result. The environment is not changed, because
    Ray's address file and the configs of `ray up` are looked up through it.
    """
    configured = [os.environ.get(name) for name in ("RAY_TMPDIR", "TMPDIR")]
    for candidate in filter(None, [*configured, *SYSTEM_DIRECTORIES]):
        directory = Path(candidate).absolute()
        if len(os.fsencode(directory)) <= MAX_DIRECTORY_BYTES:
            with suppress(OSError):
                directory.mkdir(parents=True, exist_ok=True)  # as Ray does
                if os.access(directory, os.W_OK | os.X_OK):
                    return directory
    raise BadInput(
        "No temp directory is usable for Unix sockets. Set RAY_TMPDIR to a writable directory "
        f"whose path has at most {MAX_DIRECTORY_BYTES} bytes."
    )
