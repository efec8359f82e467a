"""One running task: Farama's layouts, rewards and time limit around the step rule."""

import copy
from functools import cache
from typing import Any

import numpy as np
from minigrid.core.world_object import Ball, Door
from minigrid.envs.blockedunlockpickup import BlockedUnlockPickupEnv
from minigrid.envs.doorkey import DoorKeyEnv
from minigrid.envs.fourrooms import FourRoomsEnv
from minigrid.minigrid_env import MiniGridEnv

from core.gridworld.rules import ACHIEVED, EMPTY, State, act, cell
from core.gridworld.tasks import Task


class BlockedDoorKeyEnv(DoorKeyEnv):
    """DoorKey with a ball before the door."""

    def _gen_grid(self, width: int, height: int) -> None:
        while True:
            super()._gen_grid(width, height)  # type: ignore[no-untyped-call]
            door = next(i for i, thing in enumerate(self.grid.grid) if isinstance(thing, Door))
            y, x = divmod(door - 1, width)
            # In a room one cell wide, the ball and the key may be unable to pass each other.
            if x > 1 and self.grid.get(x, y) is None and tuple(self.agent_pos) != (x, y):
                self.put_obj(Ball(), x, y)
                return


@cache
def _generator(task: Task) -> MiniGridEnv:
    if task.family == "FourRooms":
        return FourRoomsEnv()
    if task.family == "BlockedUnlockPickup":
        return BlockedUnlockPickupEnv()
    return (DoorKeyEnv if task.family == "DoorKey" else BlockedDoorKeyEnv)(size=task.width)


def cells_of(env: MiniGridEnv) -> bytes:
    return bytes([EMPTY if it is None else cell(*it.encode()) for it in env.grid.grid])


class World:
    """With the same seed, its episodes start as those of Farama's environment do."""

    def __init__(self, task: Task, seed: int | np.random.Generator | None) -> None:
        self._generator = copy.copy(_generator(task))
        self._generator.np_random = self.rng = np.random.default_rng(seed)
        self._achieved = ACHIEVED[task.aim]
        self.max_steps: int = self._generator.max_steps
        self.reset()

    def reset(self) -> None:
        # The generator's own `reset` would also build an observation, which takes longer.
        env = self._generator
        env.agent_pos, env.agent_dir = (-1, -1), -1
        env._gen_grid(env.width, env.height)
        x, y = map(int, env.agent_pos)
        self.state = State(cells_of(env), env.width, y * env.width + x, int(env.agent_dir))
        self.steps = 0

    def step(self, action: int) -> tuple[float, bool, bool]:
        """The reward, whether the task is solved, and whether its time is up."""
        before = self.state
        self.state = state = act(before, action)
        self.steps += 1
        solved = state is not before and self._achieved(state)
        reward = 1 - 0.9 * (self.steps / self.max_steps) if solved else 0.0
        return reward, solved, self.steps >= self.max_steps

    def state_dict(self) -> dict[str, Any]:
        return {
            "state": tuple(self.state),
            "steps": self.steps,
            "rng": self.rng.bit_generator.state,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.state, self.steps = State(*saved["state"]), saved["steps"]
        self.rng.bit_generator.state = saved["rng"]
