"""Validation of a sweep and its command line, which produces a Plan before any trial starts."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweeps.planning.builder import make_plan

__all__ = ["make_plan"]


def __getattr__(name: str) -> Any:
    """Import the builder on first use, so that importing `Sweep` loads neither Ray nor Optuna."""
    if name != "make_plan":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from sweeps.planning.builder import make_plan

    return make_plan
