"""The Ray Tune trainable. One Tune trial trains a population of sweep trials.

The actor runs no user code: each call of the trainer runs in a separate process.
"""

import math
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import Any

from ray import tune

from trainables.isolation.client import (
    CallCrashError,
    CallError,
    CallProcess,
    TimeBudget,
    TrialTimeoutError,
)
from trainables.isolation.template import Snapshot, restore_template
from trainables.protocol import Checkpoint, Config, Member, Outcome

# The maximum delay before finished trials are reported, which limits the cost of a lost worker.
REPORT_SECONDS = 1.0
# After this long on one batch, the trials queued behind it are released to other workers.
RELEASE_SECONDS = 5.0


@dataclass(frozen=True)
class Population:
    configs: dict[int, Config]  # by trial number
    seeds: tuple[int, ...]
    members_at_once: int
    trial_timeout: float  # seconds for all the seeds of one trial
    grace: float = 1  # the fraction of a long trial before which it is never pruned
    checkpoint: Checkpoint | None = field(default=None, repr=False)  # only for a long trial


@dataclass(frozen=True)
class TrainedTrial:
    number: int
    # By seed. Excluded from repr, because Tune formats every result for a debug log.
    outcomes: dict[int, Outcome] = field(repr=False)
    started: float
    finished: float
    timed_out: bool = False


@dataclass(frozen=True)
class Crash:
    """The call process of these trials died, or ran out of memory or disk space."""

    numbers: list[int]
    reason: str


class PopulationTrainable(tune.Trainable):
    """A result of `step` has the key "trained", and may have "done", "released" and "crash"."""

    def setup(self, config: dict[str, Any], template: Path | Snapshot) -> None:  # type: ignore[override]
        """`template` is the socket of a running template, or the snapshot to start one from."""
        resources = self.trial_resources.required_resources  # type: ignore[union-attr]
        self._device = "cuda" if resources.get("GPU") else "cpu"
        self._resources = ExitStack()
        if isinstance(template, Snapshot):
            template = self._resources.enter_context(restore_template(template))
        self._address = template
        self._executor = ThreadPoolExecutor(1)  # so that `step` can return while a batch runs
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._population: Population = new_config["population"]
        numbers = list(self._population.configs)
        batch_size = max(1, self._population.members_at_once // len(self._population.seeds))
        self._batches = deque(map(list, batched(numbers, batch_size, strict=False)))
        self._retries: deque[list[int]] = deque()  # single trials of a batch that failed
        self._running: tuple[list[int], Future[list[TrainedTrial]]] | None = None
        return True

    def cleanup(self) -> None:
        self._resources.close()

    def step(self) -> dict[str, Any]:
        report_time = time.monotonic() + REPORT_SECONDS
        trained: list[TrainedTrial] = []
        while self._running or self._retries or self._batches:
            if not self._running:
                numbers = (self._retries or self._batches).popleft()
                self._running = numbers, self._executor.submit(self._train_batch, numbers)
            numbers, future = self._running
            timeout = RELEASE_SECONDS if self._batches else None
            if trained:
                timeout = report_time - time.monotonic()
            if wait([future], timeout).not_done:
                return {"trained": trained, "released": [] if trained else self._release_batches()}
            self._running = None
            try:
                trained += future.result()
            except CallCrashError as error:
                return {"trained": trained, "crash": Crash(numbers, str(error)), "done": True}
        return {"trained": trained, "done": True}

    def _release_batches(self) -> list[int]:
        numbers = [number for batch in self._batches for number in batch]
        self._batches.clear()
        return numbers

    def _train_batch(self, numbers: list[int]) -> list[TrainedTrial]:
        """Train the trials. If a batch of several fails, queue each for a retry and return []."""
        population = self._population
        started = time.time()
        timed_out = False
        members = [
            Member(population.configs[number], seed)
            for number in numbers
            for seed in population.seeds
        ]
        call_count = math.ceil(len(members) / population.members_at_once)
        call_size = math.ceil(len(members) / call_count)
        budget = TimeBudget(population.trial_timeout)
        outcomes: list[Outcome] = []
        try:
            for start in range(0, len(members), call_size):
                with CallProcess(self._address, budget) as process:
                    chunk = members[start : start + call_size]
                    outcomes += process.call_method("train_members", chunk, self._device)
        except (CallError, TrialTimeoutError) as error:
            if len(numbers) > 1:
                self._retries.extend([number] for number in numbers)
                return []
            timed_out = isinstance(error, TrialTimeoutError)
            outcomes += [Outcome(error=str(error) or None)] * (len(members) - len(outcomes))
        finished = time.time()
        remaining_outcomes = iter(outcomes)
        trials = []
        for number in numbers:
            outcomes_by_seed = {seed: next(remaining_outcomes) for seed in population.seeds}
            trials.append(TrainedTrial(number, outcomes_by_seed, started, finished, timed_out))
        return trials
