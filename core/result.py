"""The result type that all models return. Importing it does not import torch."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class TrainingResult:
    """The result of training or evaluating one configuration with one seed."""

    metrics: dict[str, float]
    curves: dict[str, dict[int, float]] = field(default_factory=dict)  # name -> step -> value
    weights: dict[str, Any] = field(default_factory=dict)  # tensors or arrays
    details: dict[str, Any] = field(default_factory=dict)  # arrays for figures
