"""State that does not survive a fork, or that forks would share."""

import ctypes
import gc
import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from threadpoolctl import ThreadpoolController

CUDA_ERROR_NOT_INITIALIZED = 3
OMP_PAUSE_SOFT = 1
# Prefixes of the native thread pools of JAX, TensorFlow and Polars, which deadlock in a fork.
UNSAFE_THREAD_NAMES = "tf_", "polars"
# A call does not depend on the Python threads of these packages, or on those with these names.
IGNORED_THREAD_PACKAGES = (
    "ipykernel",
    "IPython",
    "debugpy",
    "_pydev",
    "pydevd",
    "tqdm",
    "ray",
    "sweeps",
)
IGNORED_THREAD_NAMES = "Mlflow", "asyncio"


def is_fork_safe() -> bool:
    """Return whether a fork of this process can use everything that the process has set up."""
    return not (_is_cuda_initialized() or _has_native_thread_pool() or _has_user_thread())


def _is_cuda_initialized() -> bool:
    try:
        cuda = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(cuda.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != CUDA_ERROR_NOT_INITIALIZED)


def _has_native_thread_pool() -> bool:
    for path in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError, UnicodeError):  # the thread has ended, or its name is cut short
            if path.read_text().startswith(UNSAFE_THREAD_NAMES):
                return True
    return False


def _has_user_thread() -> bool:
    for thread in set(threading.enumerate()) - {
        threading.current_thread(),
        threading.main_thread(),
    }:
        module = str(getattr(getattr(thread, "_target", None) or thread, "__module__", ""))
        is_ignored = module.startswith(IGNORED_THREAD_PACKAGES) or thread.name.startswith(
            IGNORED_THREAD_NAMES
        )
        if not is_ignored and type(thread).__name__ != "_DummyThread":
            return True
    return False


def stop_openmp_threads() -> None:
    """GNU OpenMP would wait for its parent's threads in a fork. It restarts them on demand."""
    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):
            pause(OMP_PAUSE_SOFT)


def flush_files() -> list[io.IOBase]:
    """Flush and return the open buffered writers, whose buffers each fork would write again."""
    writers = [o for o in gc.get_objects() if type(o) in (io.TextIOWrapper, io.BufferedWriter)]
    _flush_writers(writers)
    return writers


def _flush_writers(writers: list[io.IOBase]) -> None:
    for writer in writers:
        with suppress(ValueError, OSError):  # closed, detached, or its reader has gone
            writer.flush()


class InheritedFiles:
    """The files that the script or its modules have left open in the template."""

    def __init__(self) -> None:
        self._writers = flush_files()
        files = psutil.Process().open_files()
        self._readers = [file for file in files if getattr(file, "mode", None) == "r"]

    @contextmanager
    def use_in_fork(self) -> Iterator[None]:
        """Give each reader its own offset, and flush at the end as the interpreter's exit would."""
        for file in self._readers:
            with suppress(OSError), Path(f"/proc/self/fd/{file.fd}").open("rb", 0) as reopened:
                reopened.seek(file.position)
                os.dup2(reopened.fileno(), file.fd, inheritable=False)
        try:
            yield
        finally:
            _flush_writers(self._writers)
            flush_files()  # the call's own; the template's objects are frozen and so not listed
