"""Hyperparameter sweeps. Each script in this directory declares one study with `Sweep`."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweeps.api.loading import load_encoder, load_weights
    from sweeps.api.sweep import Sweep

__all__ = ["Sweep", "load_encoder", "load_weights"]
_API_MODULES = {"Sweep": "sweep", "load_encoder": "loading", "load_weights": "loading"}


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that the engine and the command line do not load it."""
    if name not in _API_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api.{_API_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _check_package_shadowing() -> None:
    """Raise ImportError if a module beside the user's script shadows one of our packages."""
    install_directory = Path(__file__).resolve().parents[1]
    for name in "analysis", "core", "trainables":
        spec = find_spec(name)
        if spec is None:
            continue
        origin = spec.origin or next(iter(spec.submodule_search_locations or []), None)
        if origin and Path(origin).resolve().parent != install_directory / name:
            raise ImportError(f"{origin} hides latentsweep's {name!r} package. Rename it.")


_check_package_shadowing()
