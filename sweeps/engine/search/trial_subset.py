"""Limiting the trials that a sampler reads, so that its cost does not grow with the study."""

from collections.abc import Container, Sequence
from typing import Any, override

import numpy as np
import optuna
from optuna.storages import InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from analysis.stats.axes import Array

FIRST_TRIAL_COUNT = 50  # The first trials cover the entire search space.
BEST_TRIAL_COUNT = 100


class TrialSubset:
    """Selects a study's first trials, its best on each objective, and its latest."""

    def __init__(self, latest_trial_count: int) -> None:
        self._latest_trial_count = latest_trial_count
        self._window_start = FIRST_TRIAL_COUNT  # The index of the oldest of the latest trials.
        self._best_trials: list[FrozenTrial] = []  # Among those that have left the window.

    def select_trials(self, study: optuna.Study) -> list[FrozenTrial]:
        trials = study.get_trials(deepcopy=False)
        # A running trial stays in the window, because it may yet be one of the best.
        first_running_number = next(
            (t.number for t in trials[self._window_start :] if not t.state.is_finished()),
            len(trials),
        )
        window_start = min(len(trials) - self._latest_trial_count, first_running_number)
        if window_start > self._window_start:
            evicted_trials = trials[self._window_start : window_start]
            candidates = self._best_trials + list(filter(is_successful, evicted_trials))
            ranking = get_signed_scores(study, candidates).argsort(axis=0)
            best_indices = np.unique(ranking[-BEST_TRIAL_COUNT:])
            self._best_trials = [candidates[index] for index in best_indices]
            self._window_start = window_start
        return trials[:FIRST_TRIAL_COUNT] + self._best_trials + trials[self._window_start :]


class TrialListStorage(InMemoryStorage):
    """A storage whose study consists of `trials`. `Study.add_trials` would copy each of them."""

    def __init__(self, trials: Sequence[FrozenTrial]) -> None:
        super().__init__()
        self._listed_trials = trials

    @override
    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        """Return the trials in `states` without copying them. Samplers only read them."""
        return [trial for trial in self._listed_trials if states is None or trial.state in states]

    @override
    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        """Discard TPE's copy of a sample, which only samplers in other processes would read."""


def is_successful(trial: FrozenTrial) -> bool:
    """Return whether `trial` is complete. Failed trials are COMPLETE with a violated constraint."""
    return trial.state == TrialState.COMPLETE and not any(trial.constraints.values())


def get_signed_scores(study: optuna.Study, trials: Sequence[FrozenTrial]) -> Array:
    """Return the values of `trials` with shape [trial, objective], signed so higher is better."""
    signs = np.array([1 if d == StudyDirection.MAXIMIZE else -1 for d in study.directions])
    scores = np.reshape([trial.values for trial in trials], (-1, len(signs)))
    return np.asarray(scores * signs, float)
