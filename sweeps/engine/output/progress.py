"""A stage's progress, on stderr and in the log file."""

import math
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Self

from rich import progress
from rich.console import Console

from analysis.escaping import escape_text
from analysis.schema import SweepSpec, TrialRecord, format_value
from analysis.tables import format_number
from sweeps.engine.output.console import create_plain_console
from sweeps.engine.output.log import append_to_log_file, log_message

if TYPE_CHECKING:
    from sweeps.engine.execution.resources import WorkerResources
    from sweeps.engine.trial_manager import TrialManager

LOG_INTERVAL_SECONDS = 5


class Progress:
    """A progress bar if stderr is a terminal, and otherwise a line every LOG_INTERVAL_SECONDS."""

    def __init__(self, description: SweepSpec, manager: TrialManager) -> None:
        self._description = description
        self._manager = manager
        self._label = "Searching" if manager.stage.name == "search" else "Confirming"
        self._trial_count = manager.trial_count
        self._finished_count = 0
        self._failed_count = 0
        self._pruned_count = 0
        self._best_record: TrialRecord | None = None
        self._update_totals(manager.records)
        # The remaining time is extrapolated from the progress since `_start_time`.
        self._start_time: float | None = None
        self._start_progress: float = self._finished_count
        self._last_log_time = -math.inf
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn(self._label),
            progress.BarColumn(bar_width=20),
            progress.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            disable=not create_plain_console(stderr=True).is_interactive,
            refresh_per_second=4,
        )
        self._task_id = self._bar.add_task(
            self._format_status(), total=self._trial_count, completed=self._finished_count
        )

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def report_workers(self, workers: WorkerResources) -> None:
        count_text = str(workers.current_count)
        if workers.max_count > workers.current_count:
            count_text += f" now and up to {workers.max_count}"
        self._print_message(f"Workers: {count_text}, each with {workers}")
        if not workers.current_count:
            self._print_message("Waiting for the cluster to scale up.")

    def report_waiting(self, workers: WorkerResources, seconds: float) -> None:
        duration = timedelta(seconds=int(seconds))
        self._print_message(f"Waiting for a worker with {workers}, {duration} so far.")

    def report_slow_trials(
        self, trials: Mapping[int, Mapping[str, object]], seconds: float, expected_seconds: float
    ) -> None:
        """Warn about one population. `trials` maps its trial numbers to their searched values."""
        if len(trials) == 1:
            ((number, params),) = trials.items()
            values = ", ".join(f"{name}={format_value(value)}" for name, value in params.items())
            subject = f"Trial {number} ({values:.200}) has"
        else:
            subject = f"Trials {', '.join(map(str, trials)):.200} have"
        self._print_message(
            f"{subject} been running for {timedelta(seconds=int(seconds))}, while the median trial "
            f"takes {format_number(expected_seconds)} s. Use --trial-timeout to end such trials."
        )

    def add_records(self, records: Sequence[TrialRecord]) -> None:
        """Show the newly finished `records`, which are empty after a long trial's segment."""
        if not self._start_time:
            if records:
                self._start_time = records[0].started
            elif self._manager.partial_progress:
                self._start_time = time.time()
                self._start_progress = self._get_progress()
        self._update_totals(records)
        status = self._format_status()
        self._bar.update(self._task_id, completed=self._get_progress(), description=status)

        now = time.monotonic()
        is_finished = self._finished_count == self._trial_count
        if is_finished or now - self._last_log_time > LOG_INTERVAL_SECONDS:
            self._last_log_time = now
            if self._bar.disable:
                log_message(f"{self._label} {status}")
            else:
                append_to_log_file(f"{self._label} {status}")

    def _print_message(self, text: str) -> None:
        append_to_log_file(text)
        self._bar.console.print(escape_text(text), markup=False, highlight=False)

    def _get_progress(self) -> float:
        """Return the number of finished trials, including the fractions of long ones."""
        return self._finished_count + self._manager.partial_progress

    def _update_totals(self, records: Sequence[TrialRecord]) -> None:
        self._finished_count += len(records)
        self._failed_count += sum(record.state == "failed" for record in records)
        self._pruned_count += sum(record.state == "pruned" for record in records)
        candidates = filter(None, [self._best_record, *records])
        self._best_record = self._description.select_best_trial(candidates)

    def _format_status(self) -> str:
        parts = [f"{self._finished_count}/{self._trial_count}"]
        current_progress = self._get_progress()
        if self._start_time and self._start_progress < current_progress < self._trial_count:
            elapsed_seconds = time.time() - self._start_time
            seconds_per_trial = elapsed_seconds / (current_progress - self._start_progress)
            remaining_seconds = seconds_per_trial * (self._trial_count - current_progress)
            parts.append(f"{timedelta(seconds=round(remaining_seconds))} left")
        if self._best_record is not None:
            metric = self._description.objectives[0].metric
            parts.append(f"best {metric} {format_number(self._best_record.means()[metric])}")
        if self._pruned_count:
            parts.append(f"{self._pruned_count} pruned")
        if self._failed_count:
            parts.append(f"{self._failed_count} failed")
        return ", ".join(parts)
