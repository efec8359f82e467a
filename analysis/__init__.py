"""Tables, statistics, figures and reports of sweeps stored in MLflow. See docs/analysis.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from analysis.results import Results
    from analysis.stats.ablation import ablate
    from analysis.tracking.reader import load

__all__ = ["Results", "ablate", "load"]
_EXPORT_MODULES = {"Results": "results", "ablate": "stats.ablation", "load": "tracking.reader"}


def __getattr__(name: str) -> Any:
    """Import an export on first use, so that commands that need only the schema start quickly."""
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)
