"""Many worlds behind Gymnasium's vector interface."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from core.gridworld.drawing import TILE, pixels, tiles
from core.gridworld.factors import factors
from core.gridworld.rules import ACTIONS
from core.gridworld.tasks import Task
from core.gridworld.world import World

Array = NDArray[Any]


class GridVectorEnv(VectorEnv[Array, Array, Array]):
    """An ended episode restarts on the next step. `info["factors"]` is [environment, factor]."""

    def __init__(self, task: Task, num_envs: int) -> None:
        self._task = task
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        shape = task.height * TILE, task.width * TILE, 3
        self.single_observation_space = spaces.Box(0, 255, shape, np.uint8)
        self.single_action_space = spaces.Discrete(ACTIONS)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._worlds: list[World] = []
        self._ended = [False] * num_envs

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, dict[str, Any]]:
        if options:
            raise ValueError(f"reset takes no options, but was given {list(options)}.")
        if seed is None:
            seed = [None] * self.num_envs
        elif isinstance(seed, int | np.integer):
            seed = range(seed, seed + self.num_envs)
        if len(seed) != self.num_envs:
            raise ValueError(f"{len(seed)} seeds were given for {self.num_envs} environments.")
        streams: Sequence[Any] = [world.rng for world in self._worlds] or seed
        self._worlds = [
            World(self._task, stream if each is None else each)
            for each, stream in zip(seed, streams, strict=True)
        ]
        self._ended = [False] * self.num_envs
        return self._observe()

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        if not self._worlds:
            raise ResetNeeded("Call reset before step.")
        actions = np.asarray(actions)
        if actions.shape != (self.num_envs,) or not set(actions.tolist()) <= set(range(ACTIONS)):
            raise ValueError(f"Give {self.num_envs} actions from 0 to {ACTIONS - 1}: {actions}.")
        results = []
        for world, action, ended in zip(self._worlds, actions.tolist(), self._ended, strict=True):
            if ended:
                world.reset()
            results.append((0.0, False, False) if ended else world.step(int(action)))
        rewards, terminated, truncated = map(np.array, zip(*results, strict=True))
        self._ended = (terminated | truncated).tolist()
        frames, info = self._observe()
        return frames, rewards, terminated, truncated, info

    def _observe(self) -> tuple[Array, dict[str, Any]]:
        states = [world.state for world in self._worlds]
        frames = pixels(tiles(states, (self._task.height, self._task.width)))
        return frames, {
            "factors": factors(states).astype(int),
            "_factors": np.ones(len(states), bool),
        }
