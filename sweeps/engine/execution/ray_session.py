"""Start a local Ray that listens only on loopback, or connect to an existing cluster."""

import gc
import logging
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Self

import ray
from ray.exceptions import AuthenticationError

from sweeps.engine.execution import bundle, ray_patches
from sweeps.engine.execution.credentials import remove_argument_credentials, withhold_credentials
from sweeps.engine.execution.watchdog import watch_child_processes
from trainables.errors import BadInput
from trainables.isolation.temp_directory import get_socket_directory

TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # With Tune's handler, `fit` returns normally on Ctrl-C.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # Sweeps resume from the study, not Tune's snapshots.
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output engine prints even at verbosity 0.
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # Relative paths resolve as they do in the user's script.
}
LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Use 127.0.0.1 instead of the external address.
    # Tune's actors cannot use prestarted workers, and Ray waits for those to start.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # By default, glibc returns each step's tensor memory to the kernel, which causes page faults.
    "MALLOC_TRIM_THRESHOLD_": str(512 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


def find_cluster_address() -> str | None:
    """Return RAY_ADDRESS, or else the address of the cluster that `ray start` joined, if any."""
    address = os.environ.get("RAY_ADDRESS")
    if address and "://" in address:
        raise BadInput(
            f"RAY_ADDRESS={address} is an address for Ray Client or the Jobs API. On a node of the "
            "cluster, set it to the head's host:port. Elsewhere, unset it and use --cluster FILE "
            "or --local."
        )
    if address:
        return None if address == "local" else address
    with suppress(OSError, ValueError):  # The address is stale if the cluster was killed.
        host, _, port = (ray_patches.read_ray_start_address() or "").rpartition(":")
        with socket.create_connection((host.strip("[]"), int(port)), timeout=2):
            return f"{host}:{port}"
    return None


def is_ray_address_chosen() -> bool:
    """Return whether `ray.init`, RAY_ADDRESS (even "local") or `ray start` has selected a Ray."""
    return bool(ray.is_initialized() or os.environ.get("RAY_ADDRESS") or find_cluster_address())


class RaySession(ExitStack):
    """A connection to Ray that `start` opens on demand. A Ray that the user started is not stopped.

    Args:
        local: Whether to ignore RAY_ADDRESS and any cluster that `ray start` joined.

    Attributes:
        owns_cluster: Whether this session has started a local Ray.
    """

    def __init__(self, local: bool) -> None:
        super().__init__()
        self._address = None if local else find_cluster_address()
        self._has_called_init = False
        self.owns_cluster = False

    def __enter__(self) -> Self:
        self.enter_context(withhold_credentials())
        return self

    @property
    def location(self) -> str:
        """Where the trials run, as a phrase for messages."""
        if ray.is_initialized() and not self._has_called_init:
            return "the Ray that this process is connected to"
        return f"the Ray cluster at {self._address}" if self._address else "this machine"

    @property
    def uses_local_ray(self) -> bool:
        """Whether the workers are, or will be, those of a local Ray that this session starts."""
        return self.owns_cluster or not (self._address or ray.is_initialized())

    def start(self, include: Iterable[str] = ()) -> None:
        """Start a local Ray, or connect to the cluster and send it the code and `include` paths."""
        self.enter_context(_override_environment(TUNE_ENVIRONMENT))
        self.enter_context(_suppress_ray_output())
        if ray.is_initialized():
            return
        self._has_called_init = True
        entrypoint = subprocess.list2cmdline(remove_argument_credentials(sys.orig_argv))
        with ray_patches.override_entrypoint(entrypoint), ray_patches.disable_signal_handlers():
            if self._address:
                self.callback(_shut_down_ray)
                _connect_to_cluster(self._address, include)
            else:
                self.owns_cluster = True
                watchdog_variables = self.enter_context(watch_child_processes())
                self.callback(_shut_down_ray)
                with _override_environment(LOCAL_ENVIRONMENT | watchdog_variables):
                    _start_local_ray()


def _connect_to_cluster(address: str, include: Iterable[str]) -> None:
    with tempfile.TemporaryDirectory() as code_directory:
        runtime_env = None
        if "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ:  # A Ray job already has a working_dir.
            bundle.create_bundle(Path(code_directory), include=include)
            runtime_env = {"working_dir": code_directory}
        try:
            ray.init(address, runtime_env=runtime_env, configure_logging=False, log_to_driver=False)
        except (ConnectionError, ValueError, AuthenticationError) as error:
            raise BadInput(
                f"Cannot use Ray at {address}: {error} Add --local to run on this machine."
            ) from None


def _start_local_ray() -> None:
    _create_auth_token()
    with (
        ray_patches.bind_to_loopback(),
        ray_patches.disable_api_server(),
        ray_patches.start_processes_without_credentials(),
    ):
        ray.init(
            "local",
            include_dashboard=False,
            configure_logging=False,
            log_to_driver=False,
            _temp_dir=str(get_socket_directory() / "ray"),
        )


def _create_auth_token() -> None:
    """Create the token file if it is missing. Ray would create it and print a notice from C++."""
    token_path = Path.home() / ".ray" / "auth_token"
    with suppress(OSError):
        token_path.parent.mkdir(mode=0o700, exist_ok=True)
        with open(token_path, "x", opener=partial(os.open, mode=0o600)) as file:
            file.write(secrets.token_hex(32))


def _shut_down_ray() -> None:
    # Ray aborts the process if one of its handles is garbage-collected during the shutdown.
    gc.collect()
    with ray_patches.skip_shutdown_grace_period():
        ray.shutdown()


@contextmanager
def _override_environment(variables: dict[str, str]) -> Iterator[None]:
    previous_values = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def _suppress_ray_output() -> Iterator[None]:
    """Hide Ray's logs and warnings, which would duplicate the failures in the trial records."""
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune")]
    previous_levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), ray_patches.disable_worker_error_output():
            warnings.filterwarnings("ignore", module=r"ray\.")
            yield
    finally:
        for logger, level in zip(loggers, previous_levels, strict=True):
            logger.setLevel(level)
