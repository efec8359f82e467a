"""Recorded transitions, loaded from arrays or an .npz file."""

import hashlib
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.random import RandomState

from core.bgwm.outliers import find_outlier_rows, find_sentinels
from core.bgwm.trajectories import (
    MAX_COLUMNS,
    MAX_OBSERVATION_VALUES,
    MAX_TRANSITIONS,
    Array,
    DataSource,
    InvalidDataError,
    Trajectories,
)

# The required arrays, each with a pattern for its common names without separators.
ARRAY_NAME_PATTERNS = {
    "observations": "obs(ervations?)?|states?",
    "actions": "act(s|ions?)?",
    "rewards": "rew(s|ards?)?",
    "next_observations": "next(obs(ervations?)?|states?)|obsnext|obs2",
}
MIN_TRANSITIONS = 100
MAX_DISCRETE_ACTIONS = 256
HELD_OUT_FRACTION = 0.2
# More outlier rows than this indicate a heavy tail, which is clipped instead.
MAX_DROPPED_FRACTION = 0.01
# The maximum segment length as a fraction of all rows, so that one long episode can be split.
MAX_SEGMENT_FRACTION = 0.02


class OfflineDataset(DataSource):
    def __init__(self, arrays: Mapping[str, Any], source_name: str = "the data") -> None:
        """Validate `arrays`, or raise InvalidDataError. `source_name` identifies them in errors."""
        tables = {name: _load_table(arrays, name, source_name) for name in ARRAY_NAME_PATTERNS}
        _check_shapes(tables, source_name)
        kept_tables = _drop_outlier_rows(*tables.values())
        self._observations, actions, rewards, self._next_observations = kept_tables
        self._actions = _encode_actions(actions)
        self._rewards = rewards[:, 0].astype(float)
        self.observation_size = self._observations.shape[1]
        if not (np.ptp(self._rewards) or np.ptp(self._actions, axis=0).any()):
            raise InvalidDataError(
                f"Neither actions nor rewards vary in {source_name}, so nothing is relevant."
            )
        # np.ptp would reject the dtype bool.
        if (self._observations.min(0) == self._observations.max(0)).all():
            raise InvalidDataError(f"All the observations in {source_name} are the same.")
        digest = hashlib.sha256()
        for table in kept_tables:
            digest.update(np.ascontiguousarray(table, float).data)
        self.digest = digest.hexdigest()[:16]

    @classmethod
    def from_file(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                return cls(arrays, str(path))
        except OSError as error:
            raise InvalidDataError(f"Cannot read {path.resolve()}: {error.strerror}.") from None
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InvalidDataError(
                f"{path} is not a valid .npz file from numpy.savez: {error}."
            ) from None

    def count_training_transitions(self, trajectory_count: int, length: int) -> int:
        return round((1 - HELD_OUT_FRACTION) * len(self._rewards))

    def split_data(
        self,
        trajectory_count: int,
        length: int,
        training_rng: RandomState,
        held_out_rng: RandomState,
    ) -> tuple[Trajectories, Trajectories]:
        """Split by contiguous segments of rows, because consecutive steps are highly correlated."""
        columns = self._observations, self._actions, self._rewards, self._next_observations
        steps = Trajectories.from_transitions(*columns).step_indices
        segment_indices = (steps % int(MAX_SEGMENT_FRACTION * len(steps)) == 0).cumsum()
        segment_ranks = training_rng.permutation(segment_indices[-1] + 1)
        order = segment_ranks[segment_indices].argsort(kind="stable")
        training, held_out = (
            Trajectories.from_transitions(*(column[rows] for column in columns))
            for rows in np.split(order, [self.count_training_transitions(trajectory_count, length)])
        )
        return training, held_out


def _load_table(arrays: Mapping[str, Any], name: str, source_name: str) -> Array:
    """Return the array `name` as [row, column], checking that it is finite and has no sentinels."""
    normalized_keys = {key: re.sub(r"[-_ ]", "", str(key).lower()) for key in arrays}
    matches = [key for key in arrays if normalized_keys[key] == name.replace("_", "")]
    matches = matches or [
        key for key in arrays if re.fullmatch(ARRAY_NAME_PATTERNS[name], normalized_keys[key])
    ]
    if len(matches) > 1:
        raise InvalidDataError(
            f"{' and '.join(matches)} in {source_name} could each be the {name}. Keep one."
        )
    if not matches:
        raise InvalidDataError(
            f"There is no array named {name!r} in {source_name}, which contains: "
            f"{', '.join(map(str, arrays)) or 'nothing'}. "
            f"Required: {', '.join(ARRAY_NAME_PATTERNS)}."
        )
    (key,) = matches
    try:
        table = np.asarray(arrays[key])
    except (ValueError, TypeError, RuntimeError) as error:
        raise InvalidDataError(f"{key} in {source_name} is not a numeric array: {error}") from None
    if table.dtype.kind not in "biuf":
        raise InvalidDataError(f"{key} in {source_name} has the non-numeric dtype {table.dtype}.")
    if table.ndim not in (1, 2) or not table.size:
        raise InvalidDataError(
            f"{key} in {source_name} has the shape {table.shape}. Expected one row per transition."
        )
    if len(non_finite := np.argwhere(~np.isfinite(table))):
        suffix = (
            f", and {len(non_finite) - 1:,} more values are not finite"
            if len(non_finite) > 1
            else ""
        )
        raise InvalidDataError(
            f"{key}{non_finite[0].tolist()} in {source_name} is {table[*non_finite[0]]}{suffix}."
        )
    columns = table.reshape(len(table), -1)
    is_sentinel = find_sentinels(columns, is_reward=name == "rewards")
    if len(sentinels := np.argwhere(is_sentinel.reshape(table.shape))):
        suffix = f" So are {len(sentinels) - 1:,} more values." if len(sentinels) > 1 else ""
        raise InvalidDataError(
            f"{key}{sentinels[0].tolist()} in {source_name} is {float(table[*sentinels[0]]):.10g}, "
            f"which is far outside the rest of its column.{suffix} If that is a sentinel for a "
            "missing or infinite value, remove the row. If it is a measurement, clip the column."
        )
    return columns


def _check_shapes(tables: Mapping[str, Array], source_name: str) -> None:
    observations, actions, rewards, next_observations = tables.values()
    if len({len(table) for table in tables.values()}) > 1:
        counts = ", ".join(f"{name} has {len(table):,}" for name, table in tables.items())
        raise InvalidDataError(f"The arrays in {source_name} need equal row counts, but {counts}.")
    if observations.shape != next_observations.shape:
        raise InvalidDataError(
            f"In {source_name}, observations has {observations.shape[1]} columns, "
            f"but next_observations has {next_observations.shape[1]}."
        )
    if rewards.shape[1] > 1:
        raise InvalidDataError(f"rewards in {source_name} has {rewards.shape[1]} columns, not one.")
    if not MIN_TRANSITIONS <= len(observations) <= MAX_TRANSITIONS:
        raise InvalidDataError(
            f"There are {len(observations):,} transitions in {source_name}. "
            f"The count must be from {MIN_TRANSITIONS} to {MAX_TRANSITIONS:,}."
        )
    if (
        max(observations.shape[1], actions.shape[1]) > MAX_COLUMNS
        or observations.size > MAX_OBSERVATION_VALUES
    ):
        raise InvalidDataError(
            f"The arrays in {source_name} are limited to {MAX_COLUMNS:,} columns, "
            f"and observations to {MAX_OBSERVATION_VALUES:,} numbers."
        )


def _drop_outlier_rows(
    observations: Array, actions: Array, rewards: Array, next_observations: Array
) -> list[Array]:
    """Drop rare outlier rows. A clipped row would contradict the dynamics of the other rows."""
    tables = [observations, actions, rewards, next_observations]
    is_outlier = find_outlier_rows(observations) | find_outlier_rows(next_observations)
    if not 0 < is_outlier.mean() <= MAX_DROPPED_FRACTION:
        return tables
    return [table[~is_outlier] for table in tables]


def _encode_actions(actions: Array) -> Array:
    """One-hot encode a single column of integer values, whatever its dtype."""
    values = np.unique(actions)
    if actions.shape[1] == 1 and len(values) <= MAX_DISCRETE_ACTIONS and not (values % 1).any():
        return np.where(actions == values, 1.0, 0.0)
    return actions.astype(float)
