"""Assign the trial manager's trials to populations, and record what the populations report."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ray
from ray.tune import PlacementGroupFactory

from analysis.schema import Failure, TrialRecord
from sweeps.engine.execution.batch_sizer import BatchSizer
from sweeps.engine.execution.resources import WorkerResources
from sweeps.engine.execution.slow_trials import SlowTrialMonitor
from sweeps.engine.output.progress import Progress
from sweeps.engine.plan import Plan
from sweeps.engine.trial_manager import TrialManager
from trainables.errors import is_out_of_memory
from trainables.long_trainable import IntermediateResult
from trainables.population_trainable import Crash, Population, TrainedTrial

Listener = Callable[[Sequence[TrialRecord]], None]

IDLE_NOTICE_SECONDS = 30
REFRESH_SECONDS = 2


class Dispatcher:
    """Tracks the populations of one stage. A `population_id` is the id of a Tune trial."""

    def __init__(
        self,
        trial_manager: TrialManager,
        plan: Plan,
        workers: WorkerResources,
        listeners: list[Listener],
        is_time_limit_reached: Callable[[], bool],
        progress: Progress,
        monitor: SlowTrialMonitor,
    ) -> None:
        self._trial_manager = trial_manager
        self._stage = trial_manager.stage
        self._plan = plan
        self._workers = workers
        self._listeners = listeners
        self._is_time_limit_reached = is_time_limit_reached
        self._progress = progress
        self._monitor = monitor
        # --trial-timeout refers to the search's seed count, and a confirmation has more seeds.
        seed_ratio = max(1, len(self._stage.seeds) / len(plan.description.seeds))
        self._trial_timeout = plan.trial_timeout * seed_ratio
        self._batch_sizer = BatchSizer(
            worker_count=workers.max_count,
            member_capacity=plan.trainer.members_at_once(workers.device),
            seed_count=len(self._stage.seeds),
            trial_count=trial_manager.trial_count,
            adaptive=self._stage.adaptive,
        )
        # These three are keyed by population id.
        self._unfinished_trials: dict[str, set[int]] = {}
        self._crashes: dict[str, Crash] = {}
        self._actors: dict[str, Any] = {}
        self._last_busy_time = self._last_notice_time = self._last_refresh_time = time.monotonic()
        self._stopped = False

    def __getstate__(self) -> None:
        """Pickle no state. Tune pickles its searcher and callbacks, but they are never restored."""

    @property
    def finished(self) -> bool:
        return not self._trial_manager.available_trial_count and not self._unfinished_trials

    def create_placement_group_factory(self) -> PlacementGroupFactory:
        return self._workers.create_placement_group_factory()

    def assign_population(self, population_id: str) -> Population | None:
        """Return the next population, or None if no slot is free or no trial is available."""
        if len(self._unfinished_trials) >= self._batch_sizer.slot_count:
            return None
        manager = self._trial_manager
        long_trainer = self._stage.long_trainer
        if long_trainer:
            size = 1
        else:
            size = self._batch_sizer.choose_population_size(manager.available_trial_count)
        configs = manager.assign_population(size)
        if rejected_records := manager.pop_rejected_records():
            self._notify_listeners(rejected_records)
        if not configs:
            return None
        self._unfinished_trials[population_id] = set(configs)
        # A last attempt trains one seed at a time, which needs the least memory.
        is_last_attempt = any(map(manager.is_last_attempt, configs))
        members_at_once = 1 if is_last_attempt else self._batch_sizer.members_at_once
        self._batch_sizer.record_start(population_id, len(configs), members_at_once)
        checkpoint = manager.load_checkpoint(*configs) if long_trainer else None
        grace = long_trainer.grace(*configs.values()) if long_trainer and self._stage.prunes else 1
        return Population(
            configs, self._stage.seeds, members_at_once, self._trial_timeout, grace, checkpoint
        )

    def register_actor(self, population_id: str, actor: Any) -> None:
        self._actors[population_id] = actor
        self._monitor.restart_timer(population_id)

    def run_periodic_checks(self) -> bool:
        """Return whether the stage has to stop. Tune's event loop calls this on every iteration."""
        now = time.monotonic()
        if now - self._last_refresh_time > REFRESH_SECONDS:
            self._last_refresh_time = now
            self._workers.refresh_nodes()
            member_capacity = self._plan.trainer.members_at_once(self._workers.device)
            self._batch_sizer.set_capacity(self._workers.max_count, member_capacity)
            self._report_slow_trials()
        if self._actors:
            self._last_busy_time = self._last_notice_time = now
        elif now - self._last_notice_time > IDLE_NOTICE_SECONDS:
            self._last_notice_time = now
            self._progress.report_waiting(self._workers, now - self._last_busy_time)
        if not self._stopped and self._is_time_limit_reached():
            self._stopped = True
            for actor in self._actors.values():
                ray.kill(actor)  # Tune would wait for the current step to finish.
        return self._stopped

    def record_intermediate_result(self, population_id: str, result: IntermediateResult) -> bool:
        """Record one segment of a long trial, and return whether the trial has to stop."""
        record = self._trial_manager.record_segment(
            result.number, result.checkpoint, result.outcomes, result.started, result.has_ended
        )
        if record:
            self._unfinished_trials[population_id].clear()
        self._notify_listeners([record] if record else [])
        return record is not None

    def record_trained_trials(self, population_id: str, trials: Sequence[TrainedTrial]) -> None:
        self._batch_sizer.record_duration(len(trials), trials[-1].finished - trials[0].started)
        self._unfinished_trials[population_id] -= {trial.number for trial in trials}
        self._monitor.restart_timer(population_id)
        self._notify_listeners([self._record_trial(trial) for trial in trials])

    def release_trials(self, population_id: str, trial_numbers: Iterable[int]) -> None:
        """Make the trials available to other populations, without counting an attempt."""
        for number in sorted(trial_numbers):
            self._unfinished_trials[population_id].remove(number)
            self._trial_manager.release_trial(number)

    def record_crash(self, population_id: str, crash: Crash) -> None:
        """Release the trials outside the crashed call, so that only its trials lose an attempt."""
        self._crashes[population_id] = crash
        unaffected_trials = self._unfinished_trials[population_id].difference(crash.numbers)
        self.release_trials(population_id, unaffected_trials)

    def finish_population(self, population_id: str, error: str | None = None) -> None:
        """Requeue the population's unfinished trials. `error` is the traceback of its actor."""
        self._actors.pop(population_id, None)
        self._monitor.stop_timer(population_id)
        if crash := self._crashes.pop(population_id, None):
            error = crash.reason
        if self._stopped:
            return  # The next run resumes the unfinished trials.
        if error is None:
            self._batch_sizer.record_completion(population_id)
        else:
            self._batch_sizer.record_crash(population_id, out_of_memory=is_out_of_memory(error))
        failure_records = []
        for number in sorted(self._unfinished_trials.pop(population_id)):
            # A trial gets a record only when it has no attempts left.
            if record := self._trial_manager.requeue_trial(number, error or ""):
                failure_records.append(record)
        if failure_records:
            self._notify_listeners(failure_records)

    def _record_trial(self, trial: TrainedTrial) -> TrialRecord:
        manager = self._trial_manager
        if not trial.timed_out:
            return manager.record_outcomes(
                trial.number, trial.outcomes, trial.started, trial.finished
            )
        reason = f"Timed out after {self._trial_timeout:g} s (--trial-timeout)."
        failure = Failure(kind="timed_out", reason=reason, trial_timeout=self._plan.trial_timeout)
        return manager.record_failure(trial.number, failure, trial.started, trial.finished)

    def _report_slow_trials(self) -> None:
        slow_populations = self._monitor.find_slow_populations(len(self._stage.seeds))
        for population_id, elapsed_seconds, expected_seconds in slow_populations:
            trial_numbers = sorted(self._unfinished_trials[population_id])
            if trials := dict(map(self._trial_manager.get_params, trial_numbers)):
                self._progress.report_slow_trials(trials, elapsed_seconds, expected_seconds)

    def _notify_listeners(self, records: Sequence[TrialRecord]) -> None:
        for listener in self._listeners:
            listener(records)
