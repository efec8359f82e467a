"""The trainer protocol, and the built-in models that implement it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trainables.protocol import LongTrainer, Member, Outcome, Run, Trainer

if TYPE_CHECKING:
    from trainables.bgwm import BGWM
    from trainables.factored import Factored

__all__ = ["BGWM", "Factored", "LongTrainer", "Member", "Outcome", "Run", "Trainer"]
_MODEL_MODULES = {"BGWM": "bgwm", "Factored": "factored"}


def __getattr__(name: str) -> Any:
    """Import a model on first use, so that importing the engine does not load `core`."""
    if name not in _MODEL_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODEL_MODULES[name]}"), name)
