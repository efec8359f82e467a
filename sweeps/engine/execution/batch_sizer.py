"""Choose the number of trials in each population, and the number of concurrent populations."""

import math
import time
from typing import NamedTuple

# Cheap trials are packed into populations of this duration, which amortizes Tune's overhead.
TARGET_SECONDS = 3.0
MAX_PACKED_TRIALS = 64
# A worker trains at nearly full throughput with 1/4 of its member capacity.
EFFICIENT_LOAD_DIVISOR = 4
# A worker, which may be a rented GPU, is not requested for under 1/64 of its member capacity.
MIN_LOAD_DIVISOR = 64


class _RunningPopulation(NamedTuple):
    trial_count: int
    fused_member_count: int
    start_time: float


class BatchSizer:
    """Sizes populations from the measured time per trial and from out-of-memory crashes.

    A member is one seed of one trial. Fused members train as one computation.

    Args:
        worker_count: The number of workers that the cluster has or can add.
        member_capacity: The number of members that the trainer can fuse on one worker.
        seed_count: The number of seeds of each trial.
        trial_count: The trial budget of the stage.
        adaptive: Whether the sampler uses earlier results.
    """

    def __init__(
        self,
        worker_count: int,
        member_capacity: int,
        seed_count: int,
        trial_count: int,
        adaptive: bool,
    ) -> None:
        # An adaptive sampler cannot use the results of trials that are still running.
        self.max_running_trials = max(1, trial_count // 4) if adaptive else trial_count
        self._seed_count = seed_count
        self._adaptive = adaptive
        self._memory_member_limit = math.inf
        self._seconds_per_trial: float | None = None
        self._running: dict[str, _RunningPopulation] = {}
        self._max_completed_member_count = 0
        self._has_crashed_at_untested_size = False
        self.set_capacity(worker_count, member_capacity)

    @property
    def members_at_once(self) -> int:
        """The number of members to fuse: the capacity, reduced after out-of-memory crashes."""
        return int(min(self._member_capacity, self._memory_member_limit))

    def set_capacity(self, worker_count: int, member_capacity: int) -> None:
        """Recompute `slot_count`, the number of concurrent populations, and their maximum size."""
        self._member_capacity = member_capacity
        min_member_count = max(1, member_capacity // MIN_LOAD_DIVISOR)
        useful_worker_count = self.max_running_trials * self._seed_count // min_member_count
        self.slot_count = max(1, min(worker_count, self.max_running_trials, useful_worker_count))
        max_size = max(1, self.max_running_trials // self.slot_count)
        if self._adaptive:
            # Halving the populations improves the search, provided that throughput stays high.
            efficient_size = member_capacity // EFFICIENT_LOAD_DIVISOR // self._seed_count
            max_size = max(1, max_size // 2, min(max_size, efficient_size))
        self._max_population_size = max_size

    def choose_population_size(self, available_trial_count: int) -> int:
        """Return the number of trials for the next population."""
        fused_size = max(1, self.members_at_once // self._seed_count)
        if self._seconds_per_trial is None:
            # The first populations are small, so that a result or an error arrives early. Their
            # sizes differ, so that the workers do not all wait for the driver at the same time.
            full_size = min(fused_size, self._max_population_size)
            target_size = full_size * (len(self._running) + 1) // (2 * self.slot_count)
        else:
            packed_size = math.ceil(TARGET_SECONDS / self._seconds_per_trial)
            target_size = max(fused_size, min(MAX_PACKED_TRIALS, packed_size))
        # Dividing the remaining trials evenly makes the workers finish at the same time.
        remaining_count = available_trial_count + self._estimate_unfinished_trial_count()
        balanced_size = math.ceil(remaining_count / self.slot_count)
        return max(1, min(target_size, self._max_population_size, balanced_size))

    def record_start(self, population_id: str, trial_count: int, members_at_once: int) -> None:
        member_count = min(members_at_once, trial_count * self._seed_count)
        population = _RunningPopulation(trial_count, member_count, time.monotonic())
        self._running[population_id] = population

    def record_completion(self, population_id: str) -> None:
        member_count = self._running.pop(population_id).fused_member_count
        self._max_completed_member_count = max(self._max_completed_member_count, member_count)

    def record_crash(self, population_id: str, out_of_memory: bool) -> None:
        """Halve `members_at_once` if the crash was probably caused by the population's size.

        The kernel's OOM killer reports no reason. A second crash at a size that has never
        completed is therefore treated as out of memory too.
        """
        trial_count, member_count, _ = self._running.pop(population_id)
        is_untested_size = member_count > self._max_completed_member_count
        if trial_count == 1 and not is_untested_size:
            return  # The cause is that trial's config, not the size.
        if out_of_memory or (is_untested_size and self._has_crashed_at_untested_size):
            self._memory_member_limit = max(1, min(self._memory_member_limit, member_count // 2))
        self._has_crashed_at_untested_size |= is_untested_size

    def record_duration(self, trial_count: int, seconds: float) -> None:
        self._seconds_per_trial = max(seconds / trial_count, 1e-6)

    def _estimate_unfinished_trial_count(self) -> int:
        if self._seconds_per_trial is None:
            return sum(population.trial_count for population in self._running.values())
        now = time.monotonic()
        unfinished_counts = (
            max(0, trial_count - (now - start_time) / self._seconds_per_trial)
            for trial_count, _, start_time in self._running.values()
        )
        return round(sum(unfinished_counts))
