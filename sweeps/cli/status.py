"""The state and progress of the sweeps in a store, for `latentsweep list` and `status`."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from analysis.escaping import escape_text
from analysis.schema import TrialRecord
from analysis.tables import Table, format_number
from sweeps.engine.storage.errors import StorageError
from sweeps.engine.storage.paths import SweepDirectory
from sweeps.engine.storage.snapshot import SEARCH_STUDY, read_database
from sweeps.engine.storage.store import Store
from trainables.errors import BadInput

if TYPE_CHECKING:
    from analysis.assembly import Confirmation

MAX_LISTED_REASONS = 10
MAX_LISTED_TRIALS = 8


class Status:
    def __init__(self, directory: SweepDirectory, running: bool = False) -> None:
        self._is_on_cluster = directory.cluster_file.exists()
        # Check the lock before reading, or a sweep that ends in between appears interrupted.
        self._is_running = running or directory.is_locked()
        self._snapshot = read_database(directory)
        self._run = self._snapshot.run
        self.search = self._snapshot.get_records(SEARCH_STUDY)
        self.counts = Counter(record.state for record in self.search)

    @property
    def state(self) -> str:
        if self._is_on_cluster:
            return "on a cluster"
        if self._is_running:
            return "running"
        if not self._run:
            return "stopped"
        if not self._run["ending"]:
            return "interrupted"
        return "failed" if set(self.counts) == {"failed"} else str(self._run["ending"])

    @property
    def progress(self) -> str:
        return f"{len(self.search)}/{max(len(self.search), self._run.get('trials', 0))}"

    @cached_property
    def best_score(self) -> str:
        """The search's best score on the first objective, or "" if there is none."""
        if not self.search:
            return ""
        spec = self._snapshot.description
        record = spec.select_best_trial(self.search)
        if record is None:
            return ""
        metric = spec.objectives[0].metric
        score = format_number(record.means()[metric])
        return f"{escape_text(metric)} {score} (trial {record.trial})"

    @property
    def last_result(self) -> str:
        latest = max((record.finished for record in self.search), default=None)
        return "" if latest is None else f"{datetime.fromtimestamp(latest):%Y-%m-%d %H:%M}"

    def format_lines(self) -> list[str]:
        count_list = "".join(f", {count} {state}" for state, count in sorted(self.counts.items()))
        lines = [f"State: {self.state}", f"Trials: {self.progress}{count_list}"]
        if self.best_score:
            lines += f"Best in the search: {self.best_score}", f"Last result: {self.last_result}"
        confirmed: Sequence[TrialRecord] = []
        if confirmation := self._get_confirmation():
            confirmed = confirmation.records
            seed_count = len(confirmation.round.seeds)
            progress = f"{len(confirmed)}/{len(confirmation.round.entrants)}"
            lines.append(f"Confirmed: {progress}, on {seed_count} fresh seeds")
        lines += _format_failures([*self.search, *confirmed])
        if self.state in ("interrupted", "timed out"):
            lines.append("Run the same command again to resume.")
        elif not self._is_running and not self._run.get("published", True):
            lines.append("MLflow is behind. Run the same command again to publish the rest.")
        return lines

    def _get_confirmation(self) -> Confirmation | None:
        """Return the last confirmation that matches the search, even if it is still running."""
        if not self._snapshot.confirmations:
            return None
        from analysis.assembly import filter_matching_confirmations
        from sweeps.engine.storage.results import get_confirmations

        matching = filter_matching_confirmations(
            self._snapshot.description, self.search, get_confirmations(self._snapshot)
        )
        return matching[-1] if matching else None


def build_overview_table(store: Store) -> Table:
    rows = []
    for name in store.list_sweep_names():
        try:
            status = Status(store.get_directory(name))
            rows.append(
                [
                    name,
                    status.state,
                    status.progress,
                    status.counts["failed"],
                    status.best_score,
                    status.last_result,
                ]
            )
        except StorageError, BadInput:  # One unreadable sweep must not fail the whole list.
            rows.append([name, "unreadable", "", "", "", ""])
    return Table(["sweep", "state", "trials", "failed", "best in the search", "last result"], rows)


def _format_failures(records: list[TrialRecord]) -> list[str]:
    trials_by_reason: dict[str, list[str]] = {}
    for record in records:
        if record.failure:
            suffix = " (confirming)" if record.stage == "confirm" else ""
            reason = escape_text(record.failure.headline)
            trials_by_reason.setdefault(reason, []).append(f"{record.trial}{suffix}")
    groups = sorted(trials_by_reason.items(), key=lambda group: -len(group[1]))
    lines = []
    for reason, trials in groups[:MAX_LISTED_REASONS]:
        trial_list = ", ".join(trials[:MAX_LISTED_TRIALS])
        if len(trials) > MAX_LISTED_TRIALS:
            trial_list += f" and {len(trials) - MAX_LISTED_TRIALS} more"
        lines.append(f"Failed: {trial_list}: {reason}")
    if len(groups) > MAX_LISTED_REASONS:
        lines.append(
            f"Failed for {len(groups) - MAX_LISTED_REASONS} other reasons: see the report."
        )
    return lines
