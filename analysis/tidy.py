"""Builds the tidy table, which has one row per trial and seed."""

from collections.abc import Sequence
from typing import Any

from analysis.escaping import escape_text
from analysis.schema import INDEX_COLUMNS, SweepSpec, TrialRecord, format_value


def to_cell(value: Any) -> Any:
    """Return a number or boolean unchanged, and any other config value as its escaped label."""
    return value if isinstance(value, int | float) else escape_text(format_value(value))


def build_tidy_rows(
    description: SweepSpec, records: Sequence[TrialRecord]
) -> tuple[list[str], list[list[Any]]]:
    """Return the header and rows: index, searched fields, fixed fields, objectives, metrics."""
    objectives = [objective.metric for objective in description.objectives]
    reported = {name for record in records for run in record.seeds.values() for name in run}
    metrics = objectives + sorted(reported.difference(objectives))
    searched = description.searched
    fixed = description.fixed
    header = [*INDEX_COLUMNS, *searched, *fixed, *map(description.get_column, metrics)]
    rows = []
    for record in records:
        config = description.get_trial_config(record)
        config_cells = [to_cell(config[name]) for name in (*searched, *fixed)]
        for seed, run in record.seeds.items():
            index = [record.trial, seed, record.stage, record.state]
            rows.append([*index, *config_cells, *map(run.get, metrics)])
    return header, rows
