"""Writing studies and trials into Optuna's tables.

RDBStorage commits a transaction for each field, and reads every running trial before each sample.
That would dominate the driver's time, so samplers use an in-memory storage, and `save_trials`
persists its trials with plain SQL.
"""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import distribution_to_json
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial

from analysis.schema import SweepSpec
from sweeps.engine.storage.snapshot import BUSY_TIMEOUT_SECONDS


def create_optuna_study(
    storage: BaseStorage, name: str, spec: SweepSpec, user_attrs: Mapping[str, Any]
) -> optuna.Study:
    directions = [objective.direction for objective in spec.objectives]
    study = optuna.create_study(study_name=name, storage=storage, directions=directions)
    for key, value in user_attrs.items():
        study.set_user_attr(key, value)
    return study


def save_trials(
    path: Path, study_name: str, trials: Iterable[FrozenTrial], sampler_state: Mapping[str, Any]
) -> None:
    """Write `trials` and `sampler_state` in one transaction, replacing trials by number."""
    with closing(sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS)) as connection, connection:
        (study_id,) = connection.execute(
            "SELECT study_id FROM studies WHERE study_name = ?", [study_name]
        ).fetchone()
        connection.executemany(
            "REPLACE INTO study_system_attributes (study_id, key, value_json) VALUES (?, ?, ?)",
            [(study_id, *row) for row in _build_attribute_rows(sampler_state)],
        )
        for trial in sorted(trials, key=lambda trial: trial.number):
            _write_trial(connection, study_id, trial)


def _write_trial(connection: sqlite3.Connection, study_id: int, trial: FrozenTrial) -> None:
    existing_id = _find_trial_id(connection, study_id, trial.number)
    timestamps = map(_format_timestamp, [trial.datetime_start, trial.datetime_complete])
    trial_id = connection.execute(
        "REPLACE INTO trials (trial_id, study_id, number, state, datetime_start, "
        "datetime_complete) VALUES (?, ?, ?, ?, ?, ?)",
        [existing_id, study_id, trial.number, trial.state.name, *timestamps],
    ).lastrowid
    for (table, columns), rows in _build_child_rows(trial).items():
        connection.execute(f"DELETE FROM {table} WHERE trial_id = ?", [trial_id])
        placeholders = ", ".join("?" for _ in columns.split(","))
        connection.executemany(
            f"INSERT INTO {table} (trial_id, {columns}) VALUES (?, {placeholders})",
            [(trial_id, *row) for row in rows],
        )


def _find_trial_id(connection: sqlite3.Connection, study_id: int, number: int) -> int | None:
    # `number` has no index, but it increases with `trial_id`, so this scans only the latest rows.
    row = connection.execute(
        "SELECT trial_id, number FROM trials WHERE study_id = ? AND number <= ? "
        "ORDER BY trial_id DESC LIMIT 1",
        [study_id, number],
    ).fetchone()
    return row[0] if row and row[1] == number else None


def _build_child_rows(trial: FrozenTrial) -> dict[tuple[str, str], list[tuple[Any, ...]]]:
    """Return the rows keyed by table and columns. The TrialManager reports only finite values."""
    return {
        ("trial_params", "param_name, param_value, distribution_json"): [
            (
                name,
                distribution.to_internal_repr(trial.params[name]),
                distribution_to_json(distribution),
            )
            for name, distribution in trial.distributions.items()
        ],
        ("trial_values", "objective, value, value_type"): [
            (index, value, "FINITE") for index, value in enumerate(trial.values or ())
        ],
        ("trial_intermediate_values", "step, intermediate_value, intermediate_value_type"): [
            (step, value, "FINITE") for step, value in trial.intermediate_values.items()
        ],
        ("trial_user_attributes", "key, value_json"): _build_attribute_rows(trial.user_attrs),
        ("trial_system_attributes", "key, value_json"): _build_attribute_rows(trial.system_attrs),
    }


def _build_attribute_rows(attributes: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    return [(key, json.dumps(value)) for key, value in attributes.items()]


def _format_timestamp(timestamp: datetime | None) -> str | None:
    return f"{timestamp.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}" if timestamp else None
