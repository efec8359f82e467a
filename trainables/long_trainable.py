"""The Tune trainable for long trainings. Each step trains one segment of one trial."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from trainables.errors import CheckpointError
from trainables.isolation.call import RunState
from trainables.isolation.client import (
    CallCrashError,
    CallError,
    CallProcess,
    TimeBudget,
    TrialTimeoutError,
)
from trainables.population_trainable import Crash, PopulationTrainable, TrainedTrial
from trainables.protocol import SEGMENT_COUNT, Checkpoint, Member, Outcome


@dataclass(frozen=True)
class IntermediateResult:
    """A trial's state after a segment. The driver stores it, so workers need no shared disk."""

    number: int
    checkpoint: Checkpoint = field(repr=False)
    outcomes: dict[int, Outcome] = field(repr=False)  # by seed; empty until the trial is scored
    started: float
    has_ended: bool = False  # every seed ended early, so pruning would save nothing


class _SeedRun:
    """One seed's training, which runs in one process from its first step to its last."""

    def __init__(
        self,
        start_process: Callable[[], CallProcess],
        member: Member,
        device: str,
        checkpoint: bytes,
    ) -> None:
        self._start_process = start_process
        self._member = member
        self._device = device
        self._process: CallProcess | None = None
        self.state = RunState(None, checkpoint, has_ended=False)

    def advance(self, fraction: float, needs_outcome: bool, needs_checkpoint: bool) -> None:
        if self.state.has_ended or fraction <= 0:
            return
        try:
            if self._process is None:
                self._process = self._start_process()
                checkpoint = self.state.checkpoint or None
                self._process.call_method("start_run", self._member, self._device, checkpoint)
            self.state = self._process.call_method(
                "advance_run", fraction, needs_outcome, needs_checkpoint
            )
        except CallError as error:
            if error.type_name != CheckpointError.__name__ or not self.state.checkpoint:
                raise
            self.close()
            self.state = RunState(None, b"", has_ended=False)
            self.advance(fraction, needs_outcome, needs_checkpoint)
        if self.state.has_ended:
            self.close()

    def close(self) -> None:
        if self._process:
            self._process.close()
            self._process = None


class LongTrainable(PopulationTrainable):
    """Each result of `step` except the last also has the key "intermediate_result"."""

    _runs: Mapping[int, _SeedRun] = {}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._close_runs()
        super().reset_config(new_config)
        population = self._population
        ((self._trial_number, config),) = population.configs.items()
        self._started = time.time()
        self._segment, seed_checkpoints = population.checkpoint or Checkpoint(0, {})
        start_process = partial(CallProcess, self._address, TimeBudget(population.trial_timeout))
        self._runs = {
            seed: _SeedRun(
                start_process, Member(config, seed), self._device, seed_checkpoints.get(seed, b"")
            )
            for seed in population.seeds
        }
        return True

    def cleanup(self) -> None:
        self._close_runs()
        super().cleanup()

    def step(self) -> dict[str, Any]:
        timed_out = False
        try:
            outcomes = self._advance_segment()
            if self._segment < SEGMENT_COUNT and not any(
                outcome.error for outcome in outcomes.values()
            ):
                return {
                    "trained": [],
                    "intermediate_result": self._build_intermediate_result(outcomes),
                }
        except CallCrashError as error:
            self._close_runs()
            return {"trained": [], "crash": Crash([self._trial_number], str(error)), "done": True}
        except (CallError, TrialTimeoutError) as error:
            timed_out = isinstance(error, TrialTimeoutError)
            outcomes = dict.fromkeys(self._runs, Outcome(error=str(error) or None))
        self._close_runs()
        trial = TrainedTrial(self._trial_number, outcomes, self._started, time.time(), timed_out)
        return {"trained": [trial], "done": True}

    def _advance_segment(self) -> dict[int, Outcome]:
        """Return each seed's outcome, or none while the trial cannot be pruned."""
        self._segment += 1
        segment = self._segment
        grace = self._population.grace
        # Scoring starts one segment before the grace period ends, to measure improvement.
        is_scored = segment == SEGMENT_COUNT or (
            grace < 1 and (segment + 1) / SEGMENT_COUNT >= grace
        )
        for index, run in enumerate(self._runs.values()):
            # Pruning needs the seeds in lockstep. Without it, they run in sequence to save memory.
            sequential_fraction = min(
                (segment * len(self._runs) - index * SEGMENT_COUNT) / SEGMENT_COUNT, 1
            )
            run.advance(
                segment / SEGMENT_COUNT if grace < 1 else sequential_fraction,
                is_scored,
                segment < SEGMENT_COUNT,
            )
        return {
            seed: run.state.outcome or Outcome() for seed, run in self._runs.items() if is_scored
        }

    def _build_intermediate_result(self, outcomes: dict[int, Outcome]) -> IntermediateResult:
        states = {seed: run.state for seed, run in self._runs.items()}
        checkpoint = Checkpoint(
            self._segment, {seed: state.checkpoint for seed, state in states.items()}
        )
        has_ended = all(state.has_ended for state in states.values())
        return IntermediateResult(
            self._trial_number, checkpoint, outcomes, self._started, has_ended
        )

    def _close_runs(self) -> None:
        for run in self._runs.values():
            run.close()
