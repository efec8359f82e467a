"""Messages for stderr, which are also appended to the sweep's log file."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from sweeps.engine.output.console import create_plain_console

_log_path: ContextVar[Path | None] = ContextVar("log_path", default=None)


@contextmanager
def log_to_file(path: Path) -> Iterator[None]:
    """Append the messages of this context to `path`, which `latentsweep logs` prints."""
    with _log_path.set(path):
        yield


def append_to_log_file(text: str) -> None:
    if path := _log_path.get():
        with suppress(OSError), path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=file)


def log_message(text: str) -> None:
    """Print `text` on stderr and append it to the log file."""
    append_to_log_file(text)
    create_plain_console(stderr=True).print(text)
