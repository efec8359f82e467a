"""Assigns a stage's unfinished trials to the dispatcher, and stores their results.

Resuming, extending and retrying are the same operation: every trial without a record is assigned.
"""

import time
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from optuna.trial import TrialState

from analysis.schema import Failure, State, SweepSpec, TrialRecord, is_same_value
from sweeps.engine.failures import create_config_failure, create_crash_failure, find_failure
from sweeps.engine.search.pruning import TrialPruner
from sweeps.engine.search.study_reporter import StudyReporter
from sweeps.engine.stage_spec import StageSpec
from sweeps.engine.storage.database import StudyDatabase, get_trial_records
from sweeps.engine.storage.snapshot import RECORD_KEY
from trainables.protocol import SEGMENT_COUNT, Checkpoint, Config, Outcome

# A trial fails once its worker has crashed this many times without a new checkpoint.
MAX_ATTEMPTS = 3
# This many failures without any success indicate a bug in the trainable.
MAX_INITIAL_FAILURES = 12


class ActiveTrial(NamedTuple):
    search_number: int  # In a confirmation, this differs from Optuna's trial number.
    params: dict[str, Any]


class TrialManager:
    """Tracks each trial of a stage from pending through active to finished.

    Every `number` is Optuna's trial number in the stage's study.
    """

    def __init__(
        self,
        database: StudyDatabase,
        description: SweepSpec,
        stage: StageSpec,
        provenance: Mapping[str, str],
    ) -> None:
        self.stage = stage
        self._description = description
        self._provenance = dict(provenance)
        self._database = database
        self._storage = database.storage
        self._study_id = self._storage.get_study_id_from_name(stage.study.study_name)

        trials = stage.study.get_trials(deepcopy=False)
        running_numbers = {trial.number for trial in trials if trial.state == TrialState.RUNNING}
        self.trial_count = max(stage.trial_count, len(trials))
        self._uncreated_trial_count = self.trial_count - len(trials)
        self._records = get_trial_records(trials)
        self._pending_numbers = deque(sorted(running_numbers - self._records.keys()))
        # Retried and interrupted trials do not count, so that a rerun also tries new points.
        self._failure_limit = len(self._pending_numbers) + MAX_INITIAL_FAILURES

        self._active_trials: dict[int, ActiveTrial] = {}
        self._implied_fields: dict[int, Config] = {}
        self._finished_segment_counts: dict[int, int] = {}
        self._crash_counts: Counter[int] = Counter()
        self._rejected_records: list[TrialRecord] = []

        self._pruner: TrialPruner | None = None
        if stage.long_trainer and stage.prunes:
            self._pruner = TrialPruner(
                stage.study, description.objectives[0], stage.long_trainer.learns_suddenly
            )
        self._reporter = StudyReporter(stage.study, description.objectives, self._get_trial_id)
        for number, record in self._records.items():
            self._reporter.add_record(number, record, is_reported=number not in running_numbers)
        self._save_trials(self._reporter.report_queued_trials())

    @property
    def records(self) -> list[TrialRecord]:
        return [self._records[number] for number in sorted(self._records)]

    @property
    def failure_limit_reached(self) -> bool:
        return not self._reporter.has_complete_trial and len(self._records) >= self._failure_limit

    @property
    def available_trial_count(self) -> int:
        """The number of trials that can be assigned now."""
        if self.failure_limit_reached:
            return 0
        return len(self._pending_numbers) + self._uncreated_trial_count

    @property
    def partial_progress(self) -> float:
        """The sum of the finished fractions of the unfinished long trials."""
        return sum(self._finished_segment_counts.values()) / SEGMENT_COUNT

    def assign_population(self, max_size: int) -> dict[int, Config]:
        """Activate up to `max_size` trials, and return their full configs by number."""
        numbers: list[int] = []
        for _ in range(min(max_size, self.available_trial_count)):
            # A trial that has crashed runs alone, so that another crash affects no other trial.
            has_crashed = bool(
                self._pending_numbers and self._crash_counts[self._pending_numbers[0]]
            )
            if has_crashed and numbers:
                break
            numbers.append(self._activate_next_trial())
            if has_crashed:
                break
        self._save_trials(numbers)
        configs = {number: self._resolve_config(number) for number in numbers}
        return {number: config for number, config in configs.items() if config is not None}

    def pop_rejected_records(self) -> list[TrialRecord]:
        """Return the trials that `assign_population` failed because their config was invalid."""
        records, self._rejected_records = self._rejected_records, []
        return records

    def get_params(self, number: int) -> ActiveTrial:
        """Return an active trial's number in the search and its searched values."""
        return self._active_trials[number]

    def load_checkpoint(self, number: int) -> Checkpoint | None:
        search_number, params = self._active_trials[number]
        return self.stage.checkpoints.read_checkpoint(search_number, params, self.stage.seeds)

    def record_outcomes(
        self,
        number: int,
        outcomes: Mapping[int, Outcome],
        started: float,
        finished: float,
        state: State = "complete",
    ) -> TrialRecord:
        """Finish a trial with its outcomes by seed. A failure on any seed overrides `state`."""
        self.stage.files.write_outcomes(self._active_trials[number].search_number, outcomes)
        metrics_by_seed = {seed: outcome.metrics for seed, outcome in outcomes.items()}
        failure = find_failure(outcomes, self._description.objectives)
        return self._finish_trial(number, metrics_by_seed, failure, started, finished, state)

    def record_failure(
        self, number: int, failure: Failure, started: float, finished: float
    ) -> TrialRecord:
        """Finish a trial that has no outcomes."""
        return self._finish_trial(
            number, {seed: {} for seed in self.stage.seeds}, failure, started, finished
        )

    def record_segment(
        self,
        number: int,
        checkpoint: Checkpoint,
        outcomes: Mapping[int, Outcome],
        started: float,
        has_ended: bool = False,
    ) -> TrialRecord | None:
        """Store a long trial's intermediate result. Return its record if it is pruned."""
        search_number, params = self._active_trials[number]
        if self._pruner and (score := self._pruner.compute_score(outcomes)) is not None:
            trial_id = self._get_trial_id(number)
            self._storage.set_trial_intermediate_value(trial_id, checkpoint.segment, score)
            self._save_trials([number])
            trial = self._storage.get_trial(trial_id)
            is_exempt = has_ended or self._description.is_baseline(params)
            if not is_exempt and self._pruner.should_prune(
                trial, checkpoint.segment, self._records
            ):
                return self.record_outcomes(number, outcomes, started, time.time(), "pruned")
        if any(checkpoint.seeds.values()):
            self.stage.checkpoints.write_checkpoint(search_number, params, checkpoint)
            del self._crash_counts[number]  # Only crashes without progress between them count.
        self._finished_segment_counts[number] = checkpoint.segment
        return None

    def release_trial(self, number: int) -> None:
        """Make an active trial pending again, without counting an attempt."""
        del self._active_trials[number]
        self._pending_numbers.append(number)

    def requeue_trial(self, number: int, reason: str) -> TrialRecord | None:
        """Count a crash of the trial's worker. Return its record if that was the last attempt."""
        self._crash_counts[number] += 1
        if self._crash_counts[number] < MAX_ATTEMPTS:
            self.release_trial(number)
            return None
        now = time.time()
        return self.record_failure(number, create_crash_failure(reason, MAX_ATTEMPTS), now, now)

    def is_last_attempt(self, number: int) -> bool:
        return self._crash_counts[number] == MAX_ATTEMPTS - 1

    def close(self) -> None:
        """End the stage. If no trial is complete, the failed ones get Optuna's FAIL state."""
        self._save_trials(self._reporter.fail_queued_trials())

    def _activate_next_trial(self) -> int:
        if self._pending_numbers:
            number = self._pending_numbers.popleft()
        else:
            number = self.stage.study.ask().number
            self._uncreated_trial_count -= 1
        search_number, params = self.stage.select_params(self._get_trial_id(number), number)
        self._active_trials[number] = ActiveTrial(search_number, params)
        return number

    def _resolve_config(self, number: int) -> Config | None:
        """Return the trial's full config, or fail the trial and return None."""
        params = self._active_trials[number].params
        try:
            config = self.stage.resolve_config(params)
        except Exception as error:  # Values that are each valid can be invalid in combination.
            now = time.time()
            record = self.record_failure(number, create_config_failure(error), now, now)
            self._rejected_records.append(record)
            return None
        fixed = self._description.fixed
        self._implied_fields[number] = {
            name: value
            for name, value in config.items()
            if name not in params and not (name in fixed and is_same_value(value, fixed[name]))
        }
        return config

    def _finish_trial(
        self,
        number: int,
        metrics_by_seed: dict[int, dict[str, float]],
        failure: Failure | None,
        started: float,
        finished: float,
        state: State = "complete",
    ) -> TrialRecord:
        search_number, params = self._active_trials.pop(number)
        record = TrialRecord(
            trial=search_number,
            stage=self.stage.name,
            state="failed" if failure else state,
            params=params,
            implied=self._implied_fields.pop(number, None),
            seeds=metrics_by_seed,
            failure=failure,
            started=started,
            finished=finished,
            provenance=self._provenance,
        )
        self._storage.set_trial_user_attr(
            self._get_trial_id(number), RECORD_KEY, record.model_dump()
        )
        self._finished_segment_counts.pop(number, None)
        self._records[number] = record
        self._reporter.add_record(number, record)
        # This write is the commit point: after a crash before it, the trial is trained again.
        self._save_trials({number, *self._reporter.report_queued_trials()}, finished_number=number)
        if not failure or failure.kind != "lost":  # A rerun resumes a lost trial's checkpoint.
            self.stage.checkpoints.delete_checkpoint(search_number, params)
        return record

    def _save_trials(self, numbers: Iterable[int], finished_number: int | None = None) -> None:
        self._database.save_trials(self.stage.study.study_name, numbers, finished_number)

    def _get_trial_id(self, number: int) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._study_id, number)
