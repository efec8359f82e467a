"""The arguments of `Sweep`, which planning and the command line take without importing the API."""

from __future__ import annotations  # All annotations in Sweep's signature are strings.

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sweeps.engine.options import RunOptions
from trainables.function import TrainFunction
from trainables.protocol import Trainer


@dataclass(frozen=True, kw_only=True)
class _SearchProblem:
    """What to optimize. As a separate base class, it puts these fields before the run options."""

    name: str
    trainable: str | Trainer | TrainFunction
    space: Mapping[str, Any]
    maximize: str | Sequence[str] = ()
    minimize: str | Sequence[str] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    starting_points: Sequence[Mapping[str, Any]] = ()
    steps: int | str | None = None


@dataclass(frozen=True, kw_only=True)
class SweepDeclaration(RunOptions, _SearchProblem):
    """The unvalidated arguments of a sweep. `Sweep` documents them."""
