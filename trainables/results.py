"""Converts the result of a built-in model to the trainer protocol's Outcome."""

from core.result import TrainingResult
from trainables.protocol import Outcome


def to_outcome(result: TrainingResult) -> Outcome:
    return Outcome(result.metrics, result.curves, result.weights, result.details)
