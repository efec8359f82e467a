"""Keep tracking and checkpoint credentials out of child processes."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from analysis.tracking.locations import CREDENTIAL_VARIABLES
from analysis.tracking.uri_credentials import (
    find_credential_spans,
    get_registered_uris,
    register_uri,
    strip_credentials,
)

URI_OPTIONS = "--tracking-uri", "--checkpoints"
URI_VARIABLES = "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "MLFLOW_BACKEND_STORE_URI"


def remove_credentials(environment: Mapping[str, str]) -> dict[str, str]:
    """Return `environment` without MLflow's login variables and without credentials in URIs.

    The URIs are those in URI_VARIABLES, and the registered ones in any variable.
    """
    return {
        name: _rewrite_variable(name, value, strip_credentials)
        for name, value in environment.items()
        if name not in CREDENTIAL_VARIABLES
    }


def remove_argument_credentials(argv: Sequence[str]) -> list[str]:
    """Return `argv` without the credentials in the values of URI_OPTIONS and in registered URIs."""
    return _rewrite_arguments(argv, strip_credentials)


@contextmanager
def withhold_credentials() -> Iterator[None]:
    """Keep credentials from subprocesses that libraries start with the inherited environment.

    Only the C environment changes. MLflow reads `os.environ`, which keeps its values.
    """
    sanitized = remove_credentials(os.environ)
    names = [name for name, value in os.environ.items() if sanitized.get(name) != value]
    _set_c_environment(names, sanitized)
    try:
        yield
    finally:
        _set_c_environment(names, os.environ)


def erase_process_credentials(uris: Iterable[str | None] = ()) -> None:
    """Remove credentials from this process's arguments and environment. Call it after a fork.

    Args:
        uris: Tracking and checkpoint URIs, in addition to the registered ones.
    """
    for uri in uris:
        register_uri(uri)
    sanitized = remove_credentials(os.environ)
    for name, value in list(os.environ.items()):
        if name not in sanitized:
            del os.environ[name]
        elif sanitized[name] != value:
            os.environ[name] = sanitized[name]
    sys.argv[:] = remove_argument_credentials(sys.argv)
    sys.orig_argv[:] = remove_argument_credentials(sys.orig_argv)
    if sys.platform == "linux":
        # Fields 48 to 51 of proc_pid_stat(5). Field 2, the name, may contain spaces.
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        arg_start, arg_end, env_start, env_end = map(int, fields[45:49])
        _overwrite_strings(arg_start, arg_end, lambda argv: _rewrite_arguments(argv, _mask_uri))
        _overwrite_strings(env_start, env_end, partial(map, _mask_environment_entry))


def _set_c_environment(names: Iterable[str], environment: Mapping[str, str]) -> None:
    for name in names:
        if name in environment:
            os.putenv(name, environment[name])
        else:
            os.unsetenv(name)


def _rewrite_variable(name: str, value: str, rewrite: Callable[[str], str]) -> str:
    return rewrite(value) if name in URI_VARIABLES else _rewrite_registered_uris(value, rewrite)


def _rewrite_registered_uris(text: str, rewrite: Callable[[str], str]) -> str:
    for uri in get_registered_uris():
        if uri in text:
            text = text.replace(uri, rewrite(uri))
    return text


def _rewrite_arguments(argv: Sequence[str], rewrite: Callable[[str], str]) -> list[str]:
    rewritten = []
    for previous, argument in zip(["", *argv], argv, strict=False):
        option, separator, value = argument.partition("=")
        if previous in URI_OPTIONS:
            rewritten.append(rewrite(argument))
        elif option in URI_OPTIONS:
            rewritten.append(option + separator + rewrite(value))
        else:
            rewritten.append(_rewrite_registered_uris(argument, rewrite))
    return rewritten


def _mask_text(text: str) -> str:
    """Return one asterisk for each byte of `text`, so that the following strings do not move."""
    return "*" * len(os.fsencode(text))


def _mask_uri(uri: str) -> str:
    for start, end in reversed(find_credential_spans(uri)):
        uri = uri[:start] + _mask_text(uri[start:end]) + uri[end:]
    return uri


def _mask_environment_entry(entry: str) -> str:
    name, separator, value = entry.partition("=")
    if name in CREDENTIAL_VARIABLES:
        return name + separator + _mask_text(value)
    return name + separator + _rewrite_variable(name, value, _mask_uri)


def _overwrite_strings(start: int, end: int, rewrite: Callable[[list[str]], Iterable[str]]) -> None:
    """Apply the length-preserving `rewrite` to the NUL-separated strings at these addresses."""
    strings = os.fsdecode(ctypes.string_at(start, end - start)).split("\0")
    ctypes.memmove(start, os.fsencode("\0".join(rewrite(strings))), end - start)
