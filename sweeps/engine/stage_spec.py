"""The definition of one stage of a sweep, which a TrialManager runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import optuna

from analysis.schema import Stage
from sweeps.engine.storage.checkpoints import CheckpointStore
from sweeps.engine.storage.trial_files import TrialFiles
from trainables.protocol import Config, LongTrainer


@dataclass(frozen=True, kw_only=True)
class StageSpec:
    """The search, or one confirmation.

    Attributes:
        select_params: Maps Optuna's trial id and number to the trial's number in the search and
            its searched values.
        resolve_config: Maps the searched values to the full config.
        adaptive: Whether results affect the parameters of later trials.
        prunes: Whether long trials may be pruned.
        long_trainer: The trainer, if its trials pause after each segment.
    """

    name: Stage
    study: optuna.Study
    trial_count: int
    seeds: tuple[int, ...]
    select_params: Callable[[int, int], tuple[int, dict[str, Any]]]
    files: TrialFiles
    checkpoints: CheckpointStore
    resolve_config: Callable[[Config], Config]
    adaptive: bool = False
    prunes: bool = False
    long_trainer: LongTrainer | None = None
