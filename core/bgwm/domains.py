"""The paper's three synthetic domains.

The constants are frozen: they were fitted to the paper's Reconstruction rows (docs/bgwm.md), and
changing one invalidates stored results. The relevant dimensions of a state come first.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import RandomState

from core.bgwm.trajectories import Array, Simulator, Trajectories

STATE_SIZE = 8
OBSERVATION_SIZE = 32


@dataclass(frozen=True)
class Domain(Simulator):
    """A synthetic domain. To add one, subclass this class and list an instance in DOMAINS."""

    observation_size = OBSERVATION_SIZE

    seed: int  # determines the domain's parameters; a training's seed only samples trajectories
    relevant_size: int
    action_size: int
    irrelevant_std: float  # of the initial state
    mixing_gain: float  # a higher gain makes the observations less linear
    observation_scale: float

    @abstractmethod
    def sample_initial_relevant(self, trajectory_count: int, rng: RandomState) -> Array: ...

    @abstractmethod
    def step_relevant(self, relevant: Array, action: Array, rng: RandomState) -> Array: ...

    @abstractmethod
    def step_irrelevant(self, irrelevant: Array, rng: RandomState) -> Array: ...

    @abstractmethod
    def compute_reward(self, relevant: Array, next_relevant: Array) -> Array: ...

    @cached_property
    def _mixing_weights(self) -> tuple[Array, Array, Array]:
        rng = RandomState(self.seed + 1000)
        # Orthonormal columns keep every direction of the state observable.
        input_weight = np.linalg.qr(rng.normal(size=(OBSERVATION_SIZE, STATE_SIZE))).Q.T
        output_weight = np.linalg.qr(rng.normal(size=(OBSERVATION_SIZE, OBSERVATION_SIZE))).Q
        bias = rng.normal(0, 0.1, OBSERVATION_SIZE)
        return self.mixing_gain * input_weight, bias, self.observation_scale * output_weight

    def compute_observations(self, states: Array) -> Array:
        """Map [..., state] to [..., observation] with a fixed random two-layer network."""
        input_weight, bias, output_weight = self._mixing_weights
        return np.tanh(states @ input_weight + bias) @ output_weight  # type: ignore[no-any-return]

    def collect_trajectories(
        self, trajectory_count: int, length: int, rng: RandomState
    ) -> Trajectories:
        relevant_size = self.relevant_size
        actions = rng.uniform(-1, 1, (trajectory_count, length, self.action_size))
        states = np.empty((trajectory_count, length + 1, STATE_SIZE))
        relevant, irrelevant = states[..., :relevant_size], states[..., relevant_size:]
        relevant[:, 0] = self.sample_initial_relevant(trajectory_count, rng)
        irrelevant[:, 0] = rng.normal(
            0, self.irrelevant_std, (trajectory_count, STATE_SIZE - relevant_size)
        )
        for step in range(length):
            relevant[:, step + 1] = self.step_relevant(relevant[:, step], actions[:, step], rng)
            irrelevant[:, step + 1] = self.step_irrelevant(irrelevant[:, step], rng)
        rewards = self.compute_reward(relevant[:, :-1], relevant[:, 1:])
        return Trajectories(
            observations=self.compute_observations(states).reshape(
                (length + 1) * trajectory_count, -1
            ),
            actions=actions.reshape(-1, self.action_size),
            rewards=rewards.ravel(),
            lengths=np.full(trajectory_count, length),
            states=states.reshape(-1, STATE_SIZE),
        )


@dataclass(frozen=True)
class Linear(Domain):
    """A damped linear system. The irrelevant dimensions follow a random walk."""

    relevant_std: float
    decay: float
    action_gain: float

    @cached_property
    def _matrices(self) -> tuple[Array, Array]:
        rng = RandomState(self.seed)
        size = self.relevant_size
        drift = np.eye(size) + rng.normal(0, 0.05, (size, size))
        drift *= self.decay / np.abs(np.linalg.eigvals(drift)).max()
        return drift, rng.normal(0, self.action_gain, (self.action_size, size))

    def sample_initial_relevant(self, trajectory_count: int, rng: RandomState) -> Array:
        return rng.normal(0, self.relevant_std, (trajectory_count, self.relevant_size))

    def step_relevant(self, relevant: Array, action: Array, rng: RandomState) -> Array:
        drift, control = self._matrices
        return relevant @ drift + action @ control + rng.normal(0, 0.01, relevant.shape)  # type: ignore[no-any-return]

    def step_irrelevant(self, irrelevant: Array, rng: RandomState) -> Array:
        return irrelevant + rng.normal(0, 0.05, irrelevant.shape)

    def compute_reward(self, relevant: Array, next_relevant: Array) -> Array:
        return -np.square(relevant).sum(-1)


@dataclass(frozen=True)
class Pendulum(Domain):
    """An angle and an angular velocity. The irrelevant dimensions have a sinusoidal drift."""

    relevant_std: float
    time_step: float
    drift: float

    def sample_initial_relevant(self, trajectory_count: int, rng: RandomState) -> Array:
        return rng.normal(0, self.relevant_std, (trajectory_count, self.relevant_size))

    def step_relevant(self, relevant: Array, action: Array, rng: RandomState) -> Array:
        angle, velocity = relevant.T
        velocity = velocity + self.time_step * (action[:, 0] - np.sin(angle))
        return np.stack([angle + self.time_step * velocity, velocity], axis=-1)

    def step_irrelevant(self, irrelevant: Array, rng: RandomState) -> Array:
        phases = np.linspace(0, 2 * np.pi, irrelevant.shape[-1], endpoint=False)
        noise = rng.normal(0, 0.05, irrelevant.shape)
        return irrelevant + self.drift * np.sin(irrelevant + phases) + noise

    def compute_reward(self, relevant: Array, next_relevant: Array) -> Array:
        return -np.abs(next_relevant[..., 0])


@dataclass(frozen=True)
class Grid(Domain):
    """A position in the unit square. The irrelevant dimensions follow a random walk."""

    cell_size: float
    perturbation_std: float

    def sample_initial_relevant(self, trajectory_count: int, rng: RandomState) -> Array:
        return rng.uniform(0, 1, (trajectory_count, self.relevant_size))

    def step_relevant(self, relevant: Array, action: Array, rng: RandomState) -> Array:
        return np.clip(relevant + self.cell_size * np.tanh(3 * action), 0, 1)

    def step_irrelevant(self, irrelevant: Array, rng: RandomState) -> Array:
        return irrelevant + rng.normal(0, self.perturbation_std, irrelevant.shape)

    def compute_reward(self, relevant: Array, next_relevant: Array) -> Array:
        return -np.square(relevant - 1).sum(-1)


PAPER_DOMAINS = "linear", "pendulum", "grid"
DOMAINS: dict[str, Domain] = {
    "linear": Linear(
        seed=0,
        relevant_size=4,
        action_size=2,
        relevant_std=0.45,
        irrelevant_std=0.24,
        mixing_gain=1.75,
        observation_scale=13.0,
        decay=0.95,
        action_gain=0.1,
    ),
    "pendulum": Pendulum(
        seed=1,
        relevant_size=2,
        action_size=1,
        relevant_std=0.55,
        irrelevant_std=0.38,
        mixing_gain=3.0,
        observation_scale=4.0,
        time_step=0.2,
        drift=0.01,
    ),
    "grid": Grid(
        seed=2,
        relevant_size=2,
        action_size=2,
        irrelevant_std=0.22,
        mixing_gain=3.0,
        observation_scale=6.7,
        cell_size=0.3,
        perturbation_std=0.04,
    ),
}
