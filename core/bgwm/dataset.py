"""Builds the training and held-out trajectories of one seed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.random import RandomState

from core.bgwm.config import BGWMConfig
from core.bgwm.domains import DOMAINS, Domain
from core.bgwm.outliers import compute_clip_bounds
from core.bgwm.randomness import Stream, create_numpy_rng
from core.bgwm.trajectories import Array, DataSource, Trajectories

# This fraction of the mean variance is added to each direction's variance, so that whitening does
# not amplify directions with almost no variance.
WHITENING_FLOOR = 0.1
DISTRACTOR_AUTOCORRELATION = 0.95  # at a lag of one step
# The maximum distance of a held-out value from a column that is constant in the training data.
MAX_HELD_OUT_OFFSET = 3.0


@dataclass(frozen=True)
class Dataset:
    training: Trajectories
    held_out: Trajectories
    # The number of relevant dimensions, which come first in the true state. It is 0 if the true
    # state is unknown.
    relevant_size: int = 0
    compute_observations: Callable[[Array], Array] = lambda states: states
    normalization: dict[str, Array] = field(default_factory=dict)  # saved with the weights

    @property
    def sizes(self) -> tuple[int, int]:
        """The observation size and the action size."""
        return self.training.observations.shape[1], self.training.actions.shape[1]

    @cached_property
    def whitening(self) -> tuple[Array, Array]:
        """The symmetric matrix and the offset that whiten `observation @ matrix + offset`."""
        observations = self.training.observations
        eigenvalues, eigenvectors = np.linalg.eigh(np.atleast_2d(np.cov(observations.T)))
        stds = np.sqrt(eigenvalues + WHITENING_FLOOR * eigenvalues.mean())
        matrix = eigenvectors / stds @ eigenvectors.T
        return matrix, -observations.mean(0) @ matrix


def build_dataset(config: BGWMConfig, seed: int, source: DataSource | None = None) -> Dataset:
    """Return the data for `seed`. `source` is required for a domain that is not built in."""
    source = source or DOMAINS[config.domain]
    training, held_out = source.split_data(
        config.trajectories,
        config.trajectory_length,
        create_numpy_rng(seed, Stream.TRAINING_DATA),
        create_numpy_rng(seed, Stream.HELD_OUT_DATA),
    )
    if isinstance(source, Domain):
        return Dataset(training, held_out, source.relevant_size, source.compute_observations)

    training, held_out = _clip_outliers(training, held_out)
    if config.distractors:
        rng = create_numpy_rng(seed, Stream.DISTRACTORS)
        training = _add_distractors(training, config.distractors, rng)
        held_out = _add_distractors(held_out, config.distractors, rng)
    # Custom data can have any scale, but the weight initialization assumes unit variance.
    mean, scale = _compute_mean_and_scale(training.observations)
    action_mean, action_scale = _compute_mean_and_scale(training.actions)

    def standardize_trajectories(data: Trajectories) -> Trajectories:
        observations = (data.observations - mean) / scale
        actions = (data.actions - action_mean) / action_scale
        states = observations if config.distractors else None
        return replace(data, observations=observations, actions=actions, states=states)

    return Dataset(
        standardize_trajectories(training),
        standardize_trajectories(held_out),
        source.observation_size if config.distractors else 0,
        normalization={"observation.mean": mean, "observation.scale": scale},
    )


def _clip_outliers(
    training: Trajectories, held_out: Trajectories
) -> tuple[Trajectories, Trajectories]:
    """Clip isolated outliers, which would otherwise set the scale of their column."""
    clipped_training, clipped_held_out = {}, {}
    for name in "observations", "actions", "rewards":
        training_values, held_out_values = getattr(training, name), getattr(held_out, name)
        values = np.concatenate([training_values, held_out_values])
        table = values.reshape(len(values), -1)
        lower, upper = compute_clip_bounds(table, is_reward=name == "rewards")
        if name != "rewards":  # standardization does not rescale a constant column
            is_constant = np.ptp(training_values, axis=0) == 0
            lower = np.where(is_constant, training_values[0] - MAX_HELD_OUT_OFFSET, lower)
            upper = np.where(is_constant, training_values[0] + MAX_HELD_OUT_OFFSET, upper)
        clipped_training[name] = training_values.clip(lower, upper)
        clipped_held_out[name] = held_out_values.clip(lower, upper)
    return replace(training, **clipped_training), replace(held_out, **clipped_held_out)


def _compute_mean_and_scale(rows: Array) -> tuple[Array, Array]:
    return rows.mean(0), np.where(np.ptp(rows, axis=0) > 0, rows.std(0), 1)


def _add_distractors(data: Trajectories, column_count: int, rng: RandomState) -> Trajectories:
    """Append `column_count` AR(1) noise columns, which restart in each trajectory."""
    noise = rng.normal(size=(len(data.observations), column_count))
    innovation_std = np.sqrt(1 - DISTRACTOR_AUTOCORRELATION**2)
    for frame in data.start_frames.tolist():
        noise[frame + 1] = (
            DISTRACTOR_AUTOCORRELATION * noise[frame] + innovation_std * noise[frame + 1]
        )
    return replace(data, observations=np.hstack([data.observations, noise]))
