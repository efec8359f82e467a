"""Variable-length trajectories, and the interface of their data sources."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]

MAX_TRANSITIONS = 1_000_000
MAX_COLUMNS = 1024  # of an observation or an action
MAX_OBSERVATION_VALUES = 100_000_000  # the total over all observations
HELD_OUT_TRAJECTORY_COUNT = 80


class InvalidDataError(ValueError):
    """Custom arrays, a file or an environment cannot be used for training."""


@dataclass(frozen=True)
class Trajectories:
    """Concatenated trajectories. Each has one more frame than it has transitions."""

    observations: Array  # [frame, observation]
    actions: Array  # [transition, action]
    rewards: Array  # [transition]
    lengths: Indices  # [trajectory], in transitions
    states: Array | None = None  # [frame, state]; used only for evaluation, never by a loss

    @classmethod
    def from_transitions(
        cls, observations: Array, actions: Array, rewards: Array, next_observations: Array
    ) -> Self:
        """Join rows into trajectories. A new one starts where a row does not continue the last."""
        ends = (
            np.flatnonzero(np.append((next_observations[:-1] != observations[1:]).any(1), True)) + 1
        )
        # Convert first, because np.insert casts the inserted rows to the array's dtype.
        frames = np.insert(
            observations.astype(float, copy=False), ends, next_observations[ends - 1], axis=0
        )
        return cls(frames, actions, rewards, np.diff(ends, prepend=0))

    @cached_property
    def start_frames(self) -> Indices:
        """The [transition] index of the frame that it starts from. It ends in the next frame."""
        return np.arange(len(self.rewards)) + np.arange(len(self.lengths)).repeat(self.lengths)

    @cached_property
    def remaining_steps(self) -> Indices:
        """The [transition] number of later transitions in the same trajectory."""
        last_indices: Indices = self.lengths.cumsum().repeat(self.lengths) - 1
        return last_indices - np.arange(len(last_indices))

    @cached_property
    def step_indices(self) -> Indices:
        """The [transition] index within its trajectory."""
        return self.lengths.repeat(self.lengths) - 1 - self.remaining_steps


class DataSource(ABC):
    observation_size: int

    @abstractmethod
    def count_training_transitions(self, trajectory_count: int, length: int) -> int:
        """Return the number of transitions that each seed trains on."""

    @abstractmethod
    def split_data(
        self,
        trajectory_count: int,
        length: int,
        training_rng: RandomState,
        held_out_rng: RandomState,
    ) -> tuple[Trajectories, Trajectories]:
        """Return the training and held-out trajectories of one seed."""


class Simulator(DataSource):
    @abstractmethod
    def collect_trajectories(
        self, trajectory_count: int, length: int, rng: RandomState
    ) -> Trajectories:
        """Take `trajectory_count × length` random actions, at most `length` per trajectory."""

    def count_training_transitions(self, trajectory_count: int, length: int) -> int:
        return trajectory_count * length

    def split_data(
        self,
        trajectory_count: int,
        length: int,
        training_rng: RandomState,
        held_out_rng: RandomState,
    ) -> tuple[Trajectories, Trajectories]:
        training = self.collect_trajectories(trajectory_count, length, training_rng)
        return training, self.collect_trajectories(HELD_OUT_TRAJECTORY_COUNT, length, held_out_rng)
