"""Classifying why a trial failed."""

import math
import re
import traceback
from collections.abc import Mapping, Sequence

from analysis.schema import Failure, Objective
from trainables.errors import BadInput
from trainables.names import format_suggestions
from trainables.protocol import Outcome


def find_failure(
    outcomes: Mapping[int, Outcome], objectives: Sequence[Objective]
) -> Failure | None:
    """Return the first failure among a trial's outcomes by seed, or None if all succeeded.

    An exception or a missing metric on any seed takes precedence over a non-finite score.
    """
    metrics = [objective.metric for objective in objectives]
    for seed, outcome in outcomes.items():
        if outcome.error:
            return Failure(kind="raised", reason=f"On seed {seed}:\n{outcome.error}")
        for metric in metrics:
            if metric not in outcome.metrics:
                suggestions = format_suggestions(metric, outcome.metrics)
                reason = f"The trainable returned no numeric metric named {metric!r}. {suggestions}"
                return Failure(kind="raised", reason=reason)
    for seed, outcome in outcomes.items():
        for metric in metrics:
            if not math.isfinite(value := outcome.metrics[metric]):
                return Failure(kind="diverged", reason=f"{metric} is {value} on seed {seed}")
    return None


def create_config_failure(error: Exception) -> Failure:
    """Return the failure of a trial for which `Trainer.resolve` raised `error`."""
    if isinstance(error, BadInput):
        return Failure(kind="raised", reason=str(error))
    return Failure(kind="raised", reason="".join(traceback.format_exception(error)))


def create_crash_failure(reason: str, crash_count: int) -> Failure:
    """Return the failure of a trial whose worker kept crashing. `reason` is the last crash's."""
    error_lines = re.findall(r"^[\w.]*Error\b.*", reason, re.MULTILINE)
    last_error = error_lines[-1] if error_lines else ""
    headline = f"Its worker died {crash_count} times. {last_error}".strip()
    return Failure(kind="lost", reason=f"{reason}\n{headline}")
