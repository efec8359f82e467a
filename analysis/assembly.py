"""Builds `Results` from records. Every reader uses this module, so all give the same verdict."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel

from analysis.details import Details
from analysis.escaping import escape_nested
from analysis.results import Results
from analysis.schema import DEFAULTS_TRIAL, SweepSpec, TrialRecord, format_value


class ConfirmationRound(BaseModel, frozen=True):
    """The trials and seeds of a confirmation, and the search state for which it was planned."""

    trials: int  # the number of search trials
    baseline: dict[str, str] | None  # the label of each searched field's default
    seeds: tuple[int, ...]
    entrants: tuple[int, ...]  # the finalists' trial numbers, then that of the defaults
    code_change_count: int = 0

    @classmethod
    def from_search(
        cls, description: SweepSpec, search: Sequence[TrialRecord], seeds: Iterable[int] = ()
    ) -> Self:
        return cls(
            trials=len(search),
            baseline=format_baseline(description),
            seeds=tuple(seeds),
            entrants=_select_candidates(description, search),
            code_change_count=len(description.code_changes),
        )

    def matches_round(self, expected: ConfirmationRound) -> bool:
        """Return whether this round still applies to the search that `expected` was built from."""
        # A search is smaller while failed trials await a retry, or if runs were deleted in MLflow.
        return (
            expected.trials <= self.trials
            and expected.baseline == self.baseline
            and expected.entrants == self.entrants
            and expected.code_change_count == self.code_change_count
        )


@dataclass(frozen=True)
class Confirmation:
    """A round and its finished trials."""

    round: ConfirmationRound
    records: Sequence[TrialRecord]
    study_name: str = ""

    @property
    def is_complete(self) -> bool:
        return len(self.records) == len(self.round.entrants)


def build_results(
    description: SweepSpec,
    search: Sequence[TrialRecord],
    confirmations: Sequence[Confirmation],
    details: Callable[[int], Details],
) -> tuple[Results, Confirmation | None]:
    """Return the results and their confirmation: the last complete one that matches `search`."""
    matching = filter_matching_confirmations(description, search, confirmations)
    current = next((entry for entry in reversed(matching) if entry.is_complete), None)
    records = [*search, *(current.records if current else ())]
    normalized = [_normalize_record(description, record) for record in records]
    return Results(description, normalized, details), current


def filter_matching_confirmations(
    description: SweepSpec, search: Sequence[TrialRecord], confirmations: Sequence[Confirmation]
) -> list[Confirmation]:
    """Return those of `confirmations` that were planned for this search, defaults and code."""
    if not confirmations:
        return []
    expected = ConfirmationRound.from_search(description, search)
    return [entry for entry in confirmations if entry.round.matches_round(expected)]


def escape_results(results: Results) -> Results:
    """Return `results` for display, with lone surrogates and NUL escaped in names and settings."""
    description = escape_nested(results.description)
    if description == results.description:  # a trial's settings all appear in the description
        return results
    return Results(description, escape_nested(results.records), results.details)


def format_baseline(description: SweepSpec) -> dict[str, str] | None:
    """Return the label of each searched field's default, or None without a baseline."""
    baseline = description.baseline
    return baseline and {name: format_value(value) for name, value in baseline.items()}


def _select_candidates(description: SweepSpec, search: Sequence[TrialRecord]) -> tuple[int, ...]:
    if not description.dimensions:
        return ()  # without a selection between trials, the search's score is unbiased
    results = escape_results(Results(description, search))
    finalists = tuple(results.finalists())
    return (*finalists, results.baseline_trial) if finalists and description.baseline else finalists


def _normalize_record(description: SweepSpec, record: TrialRecord) -> TrialRecord:
    """Undo JSON's conversion of tuples to lists, and make the failure's reason printable."""
    params = record.params
    if record.trial == DEFAULTS_TRIAL:
        params = description.baseline or params
    elif any(isinstance(value, list | dict) for value in params.values()):
        params = {d.name: d.restore_value(params[d.name]) for d in description.dimensions}
    if params is record.params and record.failure is None:
        return record
    return record.model_copy(update={"params": params, "failure": escape_nested(record.failure)})
