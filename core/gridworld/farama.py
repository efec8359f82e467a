"""Any other MiniGrid task. Farama's environment steps, and its grid is read off as a state."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv
from minigrid.minigrid_env import MiniGridEnv
from minigrid.wrappers import ImgObsWrapper, RGBImgObsWrapper

from core.gridworld.drawing import TILE, pixels, tiles
from core.gridworld.rules import EMPTY, State, cell
from core.gridworld.tasks import FaramaTask
from core.gridworld.world import cells_of

MAX_SIDE = 64  # cells
CHECKED_FRAMES = 20


class FaramaWorld:
    def __init__(self, task: FaramaTask, seed: int | None) -> None:
        self._env = gymnasium.make(task.id, disable_env_checker=True)
        assert isinstance(self._env.unwrapped, MiniGridEnv)
        self.inner = self._env.unwrapped
        self.rng = np.random.default_rng(seed)
        self.reset()

    def reset(self) -> None:
        self._replay(int(self.rng.integers(2**63)), [])

    def step(self, action: int) -> tuple[float, bool, bool]:
        _, reward, terminated, truncated, _ = self._env.step(action)
        self._actions.append(action)
        self.steps += 1
        self._look()
        timed_out = bool(truncated) or self.steps >= self.max_steps
        return float(reward), bool(terminated), timed_out

    def state_dict(self) -> dict[str, Any]:
        """An environment may hold anything, so its episode is played again instead of saved."""
        rng = self.rng.bit_generator.state
        return {"seed": self._seed, "actions": list(self._actions), "rng": rng}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._replay(saved["seed"], saved["actions"])
        self.rng.bit_generator.state = saved["rng"]

    def _replay(self, seed: int, actions: list[int]) -> None:
        self._seed, self.steps = seed, 0
        self._actions: list[int] = []
        self._env.reset(seed=seed)
        self.max_steps: int = self.inner.max_steps
        self._look()
        for action in actions:
            self.step(action)

    def _look(self) -> None:
        env = self.inner
        x, y = map(int, env.agent_pos)
        self.state = State(
            cells_of(env),
            env.width,
            y * env.width + x,
            int(env.agent_dir),
            cell(*env.carrying.encode()) if env.carrying else EMPTY,
            env.agent_view_size,
            env.see_through_walls,
        )


def describe(env_id: str) -> FaramaTask:
    """Raises ValueError for an id that cannot be trained on."""
    try:
        with gymnasium.make(env_id, disable_env_checker=True) as env:
            inner, actions = env.unwrapped, env.action_space
            env.reset(seed=0)
    except (gymnasium.error.Error, ImportError) as error:
        raise ValueError(f"Gymnasium cannot make {env_id}: {error}") from None
    if not isinstance(inner, MiniGridEnv):
        raise ValueError(f"{env_id} is not a MiniGrid environment.")
    if not isinstance(actions, gymnasium.spaces.Discrete) or actions.start or actions.n < 2:
        raise ValueError(f"{env_id} needs discrete actions from 0 up, not {actions}.")
    if max(inner.height, inner.width) > MAX_SIDE:
        raise ValueError(f"{env_id} is too large: a grid's sides are limited to {MAX_SIDE} cells.")
    task = FaramaTask(env_id, inner.height, inner.width, int(actions.n))
    if not _is_drawn_alike(task):
        raise ValueError(f"{env_id} draws objects or colours that MiniGrid itself does not have.")
    return task


def vector_env(env_id: str, num_envs: int) -> SyncVectorEnv:
    def frames() -> gymnasium.Env[Any, Any]:
        return ImgObsWrapper(RGBImgObsWrapper(gymnasium.make(env_id), tile_size=TILE))

    describe(env_id)
    return SyncVectorEnv([frames] * num_envs)


def _is_drawn_alike(task: FaramaTask) -> bool:
    try:
        world = FaramaWorld(task, seed=0)
        for action in world.rng.integers(task.actions, size=CHECKED_FRAMES).tolist():
            (ours,) = pixels(tiles([world.state], (task.height, task.width)))
            if not np.array_equal(ours, world.inner.get_frame(tile_size=TILE)):
                return False
            if any(world.step(action)[1:]):
                world.reset()
    except (KeyError, AssertionError):  # MiniGrid cannot decode the cell
        return False
    return True
