"""Dividing a sweep's timeout between the search, the confirmation and the report."""

import math
import os
import time
from collections import deque
from collections.abc import Sequence

from analysis.base_results import EXTRA_FINALISTS
from analysis.schema import TrialRecord
from sweeps.engine.plan import Plan

REPORT_SECONDS = 15
REPORT_SECONDS_PER_TRIAL = 0.005
WORKER_START_SECONDS = 6
EXIT_SECONDS = 4
CONFIRMATION_SAFETY_FACTOR = 1.25
# The limit on the part of the timeout that is reserved for the report. It also limits the part
# for the confirmation, unless MIN_CONFIRMATION_SEED_COUNT seeds need more.
MAX_RESERVED_FRACTION = 1 / 3
MIN_CONFIRMATION_SEED_COUNT = 2
RECENT_RECORD_COUNT = 64


class TimeLimit:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._deadline = plan.start_time + plan.timeout
        self._recent_records: deque[TrialRecord] = deque(maxlen=RECENT_RECORD_COUNT)
        self._trial_count = 0
        self._seconds_per_seed: float | None = None
        self._is_first_update = True
        self._has_new_records = False
        # An estimate, which the driver replaces once Ray has started.
        self.worker_count = max(1, (os.cpu_count() or 1) // plan.cpus)

    def add_records(self, records: Sequence[TrialRecord]) -> None:
        """Update the estimated training time. The first call passes the earlier runs' records."""
        if records and not self._is_first_update:
            self._has_new_records = True
        self._is_first_update = False
        self._trial_count += len(records)
        self._recent_records.extend(record for record in records if record.state == "complete")
        if self._recent_records:
            # The trials of one population have the same interval, which counts once.
            intervals = {(record.started, record.finished) for record in self._recent_records}
            seed_count = sum(len(record.seeds) for record in self._recent_records)
            self._seconds_per_seed = sum(end - start for start, end in intervals) / seed_count

    def should_stop_search(self) -> bool:
        """Return whether the remaining time is reserved for the confirmation and the report."""
        timeout = self._plan.timeout
        full_seconds = self._estimate_confirmation_seconds(self._plan.confirm_seeds)
        min_seconds = min(
            full_seconds, self._estimate_confirmation_seconds(MIN_CONFIRMATION_SEED_COUNT)
        )
        # Nothing is reserved until this run has finished a trial, so that every rerun progresses,
        # or if even the shortest confirmation exceeds the timeout.
        if not self._has_new_records or min_seconds > timeout - self._estimate_report_seconds():
            return self._get_remaining_seconds() <= 0
        reserved_seconds = max(min_seconds, min(full_seconds, MAX_RESERVED_FRACTION * timeout))
        return self._get_remaining_seconds() <= reserved_seconds

    def choose_confirmation_seed_count(self) -> int:
        """Return `plan.confirm_seeds`, reduced to fit the remaining time."""
        seed_count = self._plan.confirm_seeds
        while seed_count > MIN_CONFIRMATION_SEED_COUNT:
            seconds = self._estimate_confirmation_seconds(seed_count) / CONFIRMATION_SAFETY_FACTOR
            if seconds <= self._get_remaining_seconds():
                break
            seed_count -= 1
        return seed_count

    def should_stop_confirmation(self) -> bool:
        return self._get_remaining_seconds() <= 0

    def get_publishing_timeout(self) -> float:
        return max(self._deadline - time.monotonic() - EXIT_SECONDS, EXIT_SECONDS)

    def _get_remaining_seconds(self) -> float:
        """Return the time that remains for training, which excludes the report's."""
        return self._deadline - self._estimate_report_seconds() - time.monotonic()

    def _estimate_report_seconds(self) -> float:
        seconds = REPORT_SECONDS + REPORT_SECONDS_PER_TRIAL * self._trial_count
        return min(seconds, MAX_RESERVED_FRACTION * self._plan.timeout)

    def _estimate_confirmation_seconds(self, seed_count: int) -> float:
        if not seed_count or self._seconds_per_seed is None:
            return 0
        description = self._plan.description
        candidate_count = len(description.objectives) + EXTRA_FINALISTS
        if description.baseline:
            candidate_count += 1
        trials_per_worker = math.ceil(candidate_count / self.worker_count)
        training_seconds = trials_per_worker * seed_count * self._seconds_per_seed
        return CONFIRMATION_SAFETY_FACTOR * (WORKER_START_SECONDS + training_seconds)
