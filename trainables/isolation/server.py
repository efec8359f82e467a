"""The template's event loop: it forks a call process for each connection, and cleans it up."""

import gc
import multiprocessing
import os
import resource
import signal
import socket
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from trainables.isolation.call import serve_requests
from trainables.isolation.fork_safety import InheritedFiles, stop_openmp_threads
from trainables.isolation.memory import collapse_pages, configure_heap
from trainables.isolation.preloading import import_modules, limit_threads
from trainables.protocol import Trainer

DEFAULT_GC_THRESHOLD = 2000
# `collapse_pages` takes as long as about 30 forks, so it is used only where calls are short.
COLLAPSE_CALL_COUNT, COLLAPSE_MAX_SECONDS = 16, 8


class TemplateServer:
    def __init__(
        self,
        listener: socket.socket,
        owner: Connection,
        load_trainer: Callable[[], Trainer],
        thread_count: int,
    ) -> None:
        """`owner` reaches EOF when the template has to exit. `load_trainer` runs in each call."""
        self._listener, self._owner = listener, owner
        self._load_trainer, self._thread_count = load_trainer, thread_count
        self._calls: dict[Connection, BaseProcess | None] = {}  # None once the process has exited
        self._attempted_modules: set[str] = set()
        self._fork_times: deque[float] = deque(maxlen=COLLAPSE_CALL_COUNT)
        self._is_collapsed = False
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()

    def serve_forever(self) -> None:
        _configure_process()
        self._wakeup_writer.setblocking(False)
        signal.set_wakeup_fd(self._wakeup_writer.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._files = InheritedFiles()
        self._prepare_to_fork()
        try:
            while True:
                ready = wait([self._owner, self._listener, self._wakeup_reader, *self._calls])
                if self._owner in ready:
                    return
                if self._wakeup_reader in ready:
                    self._wakeup_reader.recv(4096)
                    self._report_exits()
                for control in self._calls.keys() & ready:
                    self._disconnect_client(control)
                if self._listener in ready:
                    self._fork_call()
        finally:
            for process in filter(None, self._calls.values()):
                _kill_process_group(process)
            with suppress(OSError):  # an owner that was killed cannot remove them
                (address := Path(self._listener.getsockname())).unlink()
                address.parent.rmdir()

    def _prepare_to_fork(self) -> None:
        limit_threads(self._thread_count)
        stop_openmp_threads()
        configure_heap()
        gc.freeze()  # or each call's collections would copy every page that holds an object

    def _fork_call(self) -> None:
        with self._listener.accept()[0] as client:
            descriptors = socket.recv_fds(client, 1, 3)[1]
            if not descriptors:  # the actor has died since it connected
                return
            control = Connection(client.detach())
        self._collapse_if_calls_are_short()
        self._calls[control] = None
        process = multiprocessing.get_context("fork").Process(
            target=self._run_call, args=[descriptors]
        )
        with suppress(OSError):  # no memory or pids are left, or the actor has died
            process.start()
            self._calls[control] = process
            assert process.pid
            os.setpgid(process.pid, 0)
            control.send(process.pid)
        for descriptor in descriptors:
            os.close(descriptor)
        if self._calls[control] is None:
            del self._calls[control]
            control.close()

    def _collapse_if_calls_are_short(self) -> None:
        self._fork_times.append(now := time.monotonic())
        is_frequent = (
            len(self._fork_times) == COLLAPSE_CALL_COUNT
            and now - self._fork_times[0] < COLLAPSE_MAX_SECONDS
        )
        if is_frequent and not self._is_collapsed:
            self._is_collapsed = True
            collapse_pages()

    def _run_call(self, descriptors: list[int]) -> None:
        signal.set_wakeup_fd(-1)
        for number in signal.SIGCHLD, signal.SIGTERM:
            signal.signal(number, signal.SIG_DFL)
        for inherited in self._listener, self._owner, self._wakeup_reader, self._wakeup_writer:
            inherited.close()
        for control in self._calls:
            control.close()
        if self._thread_count > 1:  # for the call's own process pools
            os.register_at_fork(before=stop_openmp_threads)
        with self._files.use_in_fork():
            serve_requests(descriptors, self._load_trainer)

    def _report_exits(self) -> None:
        for control, process in self._calls.items():
            if process and (exit_code := process.exitcode) is not None:
                _kill_process_group(process)
                self._calls[control] = None
                with suppress(OSError):
                    control.send(exit_code)

    def _disconnect_client(self, control: Connection) -> None:
        if process := self._calls.pop(control):
            _kill_process_group(process)
        with control, suppress(EOFError, OSError):
            if names := sorted(set(control.recv()) - self._attempted_modules):
                self._attempted_modules.update(names)
                import_modules(names)
                self._prepare_to_fork()


def _kill_process_group(process: BaseProcess) -> None:
    assert process.pid
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _configure_process() -> None:
    """Undo the driver's settings, and apply those that calls need."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.unraisablehook = sys.__unraisablehook__
    gc.set_threshold(DEFAULT_GC_THRESHOLD)
    with suppress(ValueError):  # each seed of a long trial holds a few descriptors here
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, 65_536), hard_limit))
