"""Kill the processes of a local Ray when the driver exits, even if the driver was killed.

Otherwise Ray's agents keep running for a minute, and a trainable's child processes indefinitely.
"""

import os
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

TOKEN_VARIABLE = "LATENTSWEEP_RAY"


@contextmanager
def watch_child_processes() -> Iterator[dict[str, str]]:
    """Start a watchdog process, and yield the environment variables that mark its targets.

    Every process that has these variables is killed when the block or this process exits.
    """
    # Imported here because the watchdog runs this file where the package may not be importable.
    from sweeps.engine.execution.credentials import remove_credentials

    token = uuid.uuid4().hex
    environment = remove_credentials(os.environ)
    command = [sys.executable, "-P", __file__, token]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True):
        # Without SPT_NOENV, Ray overwrites each process's environment with its process title.
        yield {TOKEN_VARIABLE: token, "SPT_NOENV": "1"}


def _run_watchdog(token: str) -> None:
    import psutil

    sys.stdin.read()  # This blocks until the driver's end of the pipe closes.
    needs_scan = True
    while needs_scan:
        needs_scan = False
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(TOKEN_VARIABLE) == token and process.pid != os.getpid():
                    process.kill()
                    needs_scan = True  # It may have started another process during this scan.


if __name__ == "__main__":
    _run_watchdog(sys.argv[1])
