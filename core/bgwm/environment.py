"""Collects trajectories from a Gymnasium environment with a random policy."""

import copy
import random
from collections.abc import Iterator
from contextlib import contextmanager

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.random import RandomState

from core.bgwm.outliers import find_sentinels
from core.bgwm.trajectories import MAX_COLUMNS, Array, InvalidDataError, Simulator, Trajectories


class GymnasiumSimulator(Simulator):
    def __init__(self, env_id: str) -> None:
        self._env_id = env_id
        try:
            with gymnasium.make(env_id, disable_env_checker=True) as env:
                # The spec recreates the environment on a worker, where the id may be unregistered.
                self.spec = env.spec
                env_spaces = {"observations": env.observation_space, "actions": env.action_space}
        except (gymnasium.error.Error, ImportError, ValueError) as error:
            raise InvalidDataError(f"Gymnasium cannot make {env_id}: {error}") from None
        for kind, space in env_spaces.items():
            if not _is_vector(space):
                raise InvalidDataError(
                    f"The {kind} of {env_id} must be vectors of at most {MAX_COLUMNS:,} numbers, "
                    f"but are {space!s:.200}."
                )
        self.observation_size = spaces.flatdim(env_spaces["observations"])
        try:
            # A short rollout detects most errors before the sweep starts.
            self.collect_trajectories(1, 10, RandomState(0))
        except InvalidDataError:
            raise
        except (ValueError, TypeError) as error:
            raise InvalidDataError(
                f"{env_id} failed in a rollout: {error}. Its reset must return "
                "(observation, info), and its step "
                "(observation, reward, terminated, truncated, info)."
            ) from error

    def collect_trajectories(
        self, trajectory_count: int, length: int, rng: RandomState
    ) -> Trajectories:
        assert self.spec
        frames: list[Array] = []
        actions: list[Array] = []
        rewards: list[float] = []
        lengths: list[int] = []

        def flatten_value(space: spaces.Space[object], value: object) -> Array:
            # Copy the value, because an environment may reuse the array that it returned.
            return np.array(spaces.flatten(space, value), float)

        with _seed_global_rngs(rng), gymnasium.make(self.spec, disable_env_checker=True) as env:
            env.action_space.seed(int(rng.randint(2**31 - 1)))
            while remaining_count := trajectory_count * length - len(rewards):
                observation, _ = env.reset(seed=int(rng.randint(2**31 - 1)))
                frames.append(flatten_value(env.observation_space, observation))
                step_count = 0
                done = False
                while step_count < min(length, remaining_count) and not done:
                    action = env.action_space.sample()
                    actions.append(flatten_value(env.action_space, action))
                    observation, reward, terminated, truncated, _ = env.step(action)
                    frames.append(flatten_value(env.observation_space, observation))
                    rewards.append(np.asarray(reward, float).item())
                    step_count += 1
                    done = terminated or truncated
                lengths.append(step_count)
        data = Trajectories(*map(np.array, [frames, actions, rewards, lengths]))
        self._validate_trajectories(data)
        return data

    def _validate_trajectories(self, data: Trajectories) -> None:
        if (column_count := data.observations.shape[1]) != self.observation_size:
            raise InvalidDataError(
                f"{self._env_id} declares {self.observation_size} columns, "
                f"but returned {column_count}."
            )
        is_finite_frame = np.isfinite(data.observations.sum(1))
        for kind, is_finite in [
            (
                "an observation",
                is_finite_frame[data.start_frames] & is_finite_frame[data.start_frames + 1],
            ),
            ("a reward", np.isfinite(data.rewards)),
        ]:
            if not is_finite.all():
                step = data.step_indices[is_finite.argmin()] + 1
                raise InvalidDataError(
                    f"{self._env_id} returned {kind} that is not finite at step {step}."
                )
        frame_steps = np.concatenate([np.arange(length + 1) for length in data.lengths])
        for name, table, steps in [
            ("observation[{}]", data.observations, frame_steps),
            ("reward", data.rewards[:, None], data.step_indices + 1),
        ]:
            if len(sentinels := np.argwhere(find_sentinels(table, is_reward=name == "reward"))):
                row, column = sentinels[0]
                raise InvalidDataError(
                    f"{self._env_id} returned {name.format(column)} = {table[row, column]:.10g} "
                    f"at step {steps[row]}, which is far outside its other values. If that is a "
                    "sentinel for a missing or infinite value, replace it. If it is a measurement, "
                    "clip it."
                )


def _is_vector(space: spaces.Space[object]) -> bool:
    try:
        return len(space.shape or ()) < 3 and spaces.flatdim(space) <= MAX_COLUMNS
    except (ValueError, NotImplementedError):  # such as a Graph or Text space
        return False


@contextmanager
def _seed_global_rngs(rng: RandomState) -> Iterator[None]:
    """Seed `random` and `numpy.random`, which many environments use instead of `np_random`."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    seed = copy.deepcopy(rng).bytes(8)
    random.seed(seed)
    np.random.seed(list(seed))
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
