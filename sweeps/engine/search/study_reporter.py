"""Reporting finished trials to Optuna with `Study.tell`."""

from collections.abc import Callable, Sequence

import optuna
from optuna.trial import TrialState

from analysis.schema import Objective, TrialRecord


class StudyReporter:
    """Reports trials in a form from which a sampler also learns to avoid failures.

    Samplers ignore trials in the FAIL state and would keep sampling near them. A failure is
    therefore reported as COMPLETE, with a violated constraint and the worst scores of any
    complete trial. Reports are deferred until there is a complete trial.
    """

    def __init__(
        self,
        study: optuna.Study,
        objectives: Sequence[Objective],
        get_trial_id: Callable[[int], int],
    ) -> None:
        self._study = study
        self._objectives = objectives
        self._get_trial_id = get_trial_id
        self._worst_scores: list[float] | None = None  # One for each objective.
        self._unreported_records: dict[int, TrialRecord] = {}  # By Optuna's trial number.

    @property
    def has_complete_trial(self) -> bool:
        return self._worst_scores is not None

    def add_record(self, number: int, record: TrialRecord, is_reported: bool = False) -> None:
        """Update the worst scores, and queue the record unless an earlier run reported it."""
        if record.state == "complete":
            self._update_worst_scores(self._get_scores(record))
        if not is_reported:
            self._unreported_records[number] = record

    def report_queued_trials(self) -> list[int]:
        """Report the queued trials if any trial is complete. Return the numbers reported."""
        if not self.has_complete_trial:
            return []
        records, self._unreported_records = self._unreported_records, {}
        for number, record in records.items():
            trial = optuna.Trial(self._study, self._get_trial_id(number))
            if "failed" not in trial.constraints:
                trial.set_constraint("failed", float(record.failure is not None))
            if record.state == "pruned":
                self._study.tell(trial, state=TrialState.PRUNED)
            elif record.failure:
                self._study.tell(trial, self._worst_scores)
            else:
                self._study.tell(trial, self._get_scores(record))
        return list(records)

    def fail_queued_trials(self) -> list[int]:
        """Report the queued trials in the FAIL state, and return their numbers."""
        numbers = list(self._unreported_records)
        for number in numbers:
            self._study.tell(number, state=TrialState.FAIL)
        self._unreported_records.clear()
        return numbers

    def _update_worst_scores(self, scores: list[float]) -> None:
        columns = zip(self._objectives, scores, self._worst_scores or scores, strict=True)
        self._worst_scores = [
            min(score, worst) if objective.sign > 0 else max(score, worst)
            for objective, score, worst in columns
        ]

    def _get_scores(self, record: TrialRecord) -> list[float]:
        means = record.means()
        return [means[objective.metric] for objective in self._objectives]
