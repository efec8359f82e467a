"""Imports that a template does once, so that its calls do not repeat them."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from threadpoolctl import threadpool_limits

THREAD_VARIABLES = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"
NVML_VARIABLE = "PYTORCH_NVML_BASED_CUDA_CHECK"
# Slow to import, and known to start no thread and no CUDA context. torch.optim imports _dynamo.
_PRELOADABLE = re.compile(
    r"torch|torch\._dynamo|(core|gymnasium|numpy|pandas|scipy|sklearn)(\.[a-z]\w*)*"
)


def find_preloadable_modules(names: Iterable[str]) -> list[str]:
    return sorted(filter(_PRELOADABLE.fullmatch, names))


def import_modules(names: Iterable[str]) -> None:
    """Skip any that fails to import. A call that needs it raises the error itself."""
    with defer_cuda_initialization():
        for name in names:
            with suppress(Exception, SystemExit):
                import_module(name)


@contextmanager
def defer_cuda_initialization() -> Iterator[None]:
    """Make torch.cuda.is_available() query NVML, because forks cannot use an initialized CUDA."""
    was_set = NVML_VARIABLE in os.environ
    os.environ.setdefault(NVML_VARIABLE, "1")
    try:
        yield
    finally:
        if not was_set:
            os.environ.pop(NVML_VARIABLE, None)


def limit_threads(thread_count: int) -> None:
    """Limit the thread pools of the loaded libraries and of those imported later."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(thread_count)))
    threadpool_limits(thread_count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(thread_count)
