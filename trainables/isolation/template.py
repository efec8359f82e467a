"""Starting a template process: as a fork of the driver, or from a snapshot of the script."""

import multiprocessing
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Self

from trainables.isolation import snapshot
from trainables.isolation.call import redirect_output
from trainables.isolation.call_settings import CallSettings
from trainables.isolation.fork_safety import flush_files, is_fork_safe, stop_openmp_threads
from trainables.isolation.preloading import (
    defer_cuda_initialization,
    find_preloadable_modules,
    import_modules,
    limit_threads,
)
from trainables.isolation.server import TemplateServer
from trainables.isolation.temp_directory import get_socket_directory
from trainables.protocol import Trainer

EXIT_TIMEOUT_SECONDS = 2
LOAD_IN_EACH_CALL = "--load-in-each-call"
_BOOTSTRAP = """\
import sys
sys.path.insert(0, sys.argv[1])
from trainables.isolation.template import serve_snapshot
del sys.path[0]
serve_snapshot(*sys.argv[2:])
"""


@dataclass(frozen=True)
class Snapshot:
    setup: snapshot.ProcessSetup
    settings: CallSettings
    preloaded_modules: tuple[str, ...]
    thread_count: int
    pickled_trainer: bytes = field(repr=False)

    @classmethod
    def from_script(cls, trainer: Trainer, thread_count: int, variables: dict[str, str]) -> Self:
        """`variables` is the part of this process's environment that calls may see."""
        setup = snapshot.ProcessSetup.from_script(variables)
        modules = tuple(trainer.preloaded_modules)
        return cls(
            setup, CallSettings.from_script(), modules, thread_count, snapshot.dump_trainer(trainer)
        )


@contextmanager
def fork_template(
    trainer: Trainer, thread_count: int, initialize: Callable[[], None] = lambda: None
) -> Iterator[tuple[Path, BaseProcess]]:
    """Fork this process, run `initialize` in the fork, and yield its socket's path and process."""
    settings = CallSettings.from_script()

    def load_trainer() -> Trainer:
        settings.apply_to_process()
        return trainer

    def serve_calls() -> None:
        _detach_process()
        owner_writer.close()
        redirect_output(*(os.open(os.devnull, os.O_WRONLY) for _ in range(2)))
        initialize()
        limit_threads(thread_count)
        import_modules(trainer.preloaded_modules)
        TemplateServer(listener, owner_reader, load_trainer, thread_count).serve_forever()

    stop_openmp_threads()
    flush_files()
    owner_reader, owner_writer = multiprocessing.Pipe(duplex=False)
    with _create_listener() as (listener, address), owner_writer:
        process = multiprocessing.get_context("fork").Process(target=serve_calls)
        with listener, owner_reader, warnings.catch_warnings():
            # Python warns of any native thread. The caller has checked `is_fork_safe` instead.
            warnings.filterwarnings(
                "ignore", "This process .* is multi-threaded", DeprecationWarning
            )
            process.start()
        try:
            yield address, process
        finally:
            process.terminate()
            process.join(EXIT_TIMEOUT_SECONDS)
            process.kill()
            process.join()


@contextmanager
def restore_template(source: Snapshot) -> Iterator[Path]:
    """Start a template from `source` in a new interpreter, and yield its socket's path."""
    owner_reader, owner_writer = multiprocessing.Pipe(duplex=False)
    with _create_listener() as (listener, address), owner_writer:
        with listener, owner_reader, tempfile.TemporaryFile() as file:
            pickle.dump(source, file)
            file.flush()
            descriptors = [listener.fileno(), owner_reader.fileno(), file.fileno()]
            command = _build_command(*map(str, descriptors))
            subprocess.run(command, stdin=subprocess.DEVNULL, pass_fds=descriptors, check=True)
        yield address


def serve_snapshot(listener_fd: str, owner_fd: str, snapshot_fd: str, mode: str = "") -> None:
    """The entry point of the interpreter that `restore_template` starts."""
    if not mode and os.fork():
        os._exit(0)  # Ray kills an actor's children, which would leave this one's calls running
    _detach_process()
    initial_directory, initial_variables = Path.cwd(), dict(os.environ)
    with open(int(snapshot_fd), "rb", closefd=False) as file:
        file.seek(0)
        source: Snapshot = pickle.load(file)
    setup, settings, thread_count = source.setup, source.settings, source.thread_count
    setup.apply_to_process()
    limit_threads(thread_count)
    import_modules(["torch"] if "torch" in settings.random_states else [])
    import_modules(source.preloaded_modules)

    trainer, pickled_trainer = None, BytesIO(source.pickled_trainer)
    del source
    if mode == LOAD_IN_EACH_CALL:
        import_modules(find_preloadable_modules(setup.module_names))
    else:
        with defer_cuda_initialization():
            try:
                trainer = snapshot.load_trainer(setup, pickled_trainer)
                pickled_trainer.close()
            except Exception, SystemExit:
                pickled_trainer.seek(0)  # each call repeats the error and reports it
        if not is_fork_safe():  # for example, the script holds a model on the GPU
            os.chdir(initial_directory)
            command = _build_command(listener_fd, owner_fd, snapshot_fd, LOAD_IN_EACH_CALL)
            os.execve(sys.executable, command, initial_variables)
    os.close(int(snapshot_fd))

    def load_trainer() -> Trainer:
        loaded = snapshot.load_trainer(setup, pickled_trainer) if trainer is None else trainer
        settings.apply_to_process()
        return loaded

    listener, owner = socket.socket(fileno=int(listener_fd)), Connection(int(owner_fd))
    TemplateServer(listener, owner, load_trainer, thread_count).serve_forever()
    os._exit(0)


def _build_command(*arguments: str) -> list[str]:
    package_root = Path(__file__).resolve().parents[2]
    return [sys.executable, "-P", "-c", _BOOTSTRAP, str(package_root), *arguments]


def _detach_process() -> None:
    """Leave the owner's process group, so that a signal to it cannot skip the calls' clean-up."""
    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, _raise_interrupt)


def _raise_interrupt(*_: object) -> None:
    raise KeyboardInterrupt


@contextmanager
def _create_listener() -> Iterator[tuple[socket.socket, Path]]:
    """Listen in a directory that only this user can enter."""
    with (
        tempfile.TemporaryDirectory(prefix="latentsweep-", dir=get_socket_directory()) as directory,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(str(address := Path(directory, "template")))
        listener.listen(socket.SOMAXCONN)
        yield listener, address
