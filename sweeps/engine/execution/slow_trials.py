"""Detect populations that run much longer than the median trial."""

import time
from collections import deque
from collections.abc import Sequence
from statistics import median

from analysis.schema import TrialRecord

SLOWDOWN_FACTOR = 10
MIN_SECONDS = 10
MIN_SAMPLE_COUNT = 3
MAX_SAMPLE_COUNT = 100


class SlowTrialMonitor:
    """Compares each running population with the median time per seed of recent complete trials."""

    def __init__(self) -> None:
        self._seconds_per_seed: deque[float] = deque(maxlen=MAX_SAMPLE_COUNT)
        self._start_times: dict[str, float] = {}
        self._reported_seconds: dict[str, float] = {}

    def add_records(self, records: Sequence[TrialRecord]) -> None:
        self._seconds_per_seed.extend(
            (record.finished - record.started) / len(record.seeds)
            for record in records
            if record.state == "complete"
        )

    def restart_timer(self, population_id: str) -> None:
        self._start_times[population_id] = time.monotonic()
        self._reported_seconds[population_id] = 0

    def stop_timer(self, population_id: str) -> None:
        self._start_times.pop(population_id, None)
        self._reported_seconds.pop(population_id, None)

    def find_slow_populations(self, seed_count: int) -> list[tuple[str, float, float]]:
        """Return the id, elapsed seconds and expected seconds of each slow population.

        A population is returned again each time its elapsed time has doubled.
        """
        if len(self._seconds_per_seed) < MIN_SAMPLE_COUNT:
            return []
        expected_seconds = seed_count * median(self._seconds_per_seed)
        threshold_seconds = max(MIN_SECONDS, SLOWDOWN_FACTOR * expected_seconds)
        slow_populations = []
        for population_id, start_time in self._start_times.items():
            elapsed_seconds = time.monotonic() - start_time
            if elapsed_seconds > max(threshold_seconds, 2 * self._reported_seconds[population_id]):
                self._reported_seconds[population_id] = elapsed_seconds
                slow_populations.append((population_id, elapsed_seconds, expected_seconds))
        return slow_populations
