"""The actor's handle on one call process."""

import math
import os
import pickle
import signal
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Self

import cloudpickle

from trainables.isolation.call import Response

EXIT_TIMEOUT_SECONDS = 5  # for the call's atexit handlers and non-daemon threads
MAX_POLL_SECONDS = 86_400  # poll() overflows on a timeout of a few weeks
FORWARDED_VARIABLES = "_VISIBLE_DEVICES", "LATENTSWEEP_RAY"  # suffixes: GPU ids and the watchdog's


class CallError(Exception):
    """The trainer raised an exception. The message is its traceback."""

    def __init__(self, traceback: str, type_name: str) -> None:
        super().__init__(traceback)
        self.type_name = type_name


class CallCrashError(Exception):
    """The call process died or ran out of memory or disk space, so its trials can be retried."""


class TrialTimeoutError(Exception):
    """The calls of a trial have used up their TimeBudget."""


@dataclass
class TimeBudget:
    """The time left for the calls of one trial. Waiting for the template is not counted."""

    remaining_seconds: float = math.inf


class CallProcess:
    """A new fork of the template at `address`. Closing it ends it and its process group."""

    def __init__(self, address: Path, budget: TimeBudget) -> None:
        self._budget = budget
        local_end, remote_end = socket.socketpair()
        self._channel = Connection(local_end.detach())
        with remote_end, socket.socket(socket.AF_UNIX) as control:
            control.connect(str(address))
            socket.send_fds(control, [b"\0"], [remote_end.fileno(), 1, 2])
            self._control = Connection(control.detach())
        self._pid: int = self._control.recv()
        self._is_idle = False
        self._imported_modules: list[str] = []
        variables = {k: v for k, v in os.environ.items() if k.endswith(FORWARDED_VARIABLES)}
        with suppress(OSError):  # the first request reports a process that has died already
            self._channel.send((variables, os.getpriority(os.PRIO_PROCESS, 0)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def call_method(self, name: str, *args: Any) -> Any:
        """Return the result of that method of the process's TrainerHost.

        Raises:
            CallError, CallCrashError, TrialTimeoutError
        """
        self._is_idle = False
        try:
            self._channel.send_bytes(cloudpickle.dumps((name, args)))
            self._wait_for_response()
            response: Response = pickle.loads(self._channel.recv_bytes())
        except EOFError, OSError:
            raise CallCrashError(f"CallCrashError: {self._describe_exit()}") from None
        self._is_idle, self._imported_modules = True, response.imported_modules
        if response.is_resource_error:
            raise CallCrashError(response.traceback)
        if response.traceback:
            raise CallError(response.traceback, response.error_type)
        return response.value

    def close(self) -> None:
        """Return when the process has exited, so that its CPU and GPU memory is free."""
        if self._control.closed:
            return
        self._channel.close()
        with self._control, suppress(OSError):
            if not self._control.poll(EXIT_TIMEOUT_SECONDS if self._is_idle else 0):
                os.killpg(self._pid, signal.SIGKILL)
                self._control.poll(EXIT_TIMEOUT_SECONDS)
            self._control.send(self._imported_modules)

    def _wait_for_response(self) -> None:
        # A crashed call's children may hold the channel open, so the template reports the exit.
        ready: list[Any] = []
        while not ready:
            if self._budget.remaining_seconds <= 0:
                raise TrialTimeoutError
            started = time.monotonic()
            timeout = min(self._budget.remaining_seconds, MAX_POLL_SECONDS)
            ready = wait([self._channel, self._control], timeout)
            self._budget.remaining_seconds -= time.monotonic() - started
        if self._channel not in ready:
            raise EOFError

    def _describe_exit(self) -> str:
        with suppress(EOFError, OSError):
            if self._control.poll(EXIT_TIMEOUT_SECONDS):
                code = self._control.recv()
                self._control.close()
                if code >= 0:
                    return f"the process exited with status {code} and returned no result."
                return f"the process was killed by signal {-code} ({signal.strsignal(-code)})."
        with suppress(OSError):
            os.killpg(self._pid, signal.SIGKILL)
        return "the connection to the process was lost."
