"""MiniGrid on small immutable states, exact to the pixel and many times faster than Farama's."""

from typing import TYPE_CHECKING, Any

from core.gridworld.tasks import TASKS

if TYPE_CHECKING:
    from gymnasium.vector import VectorEnv


def make_vector_env(env_id: str, num_envs: int) -> "VectorEnv[Any, Any, Any]":
    """A Gymnasium VectorEnv of uint8 [height, width, 3] frames, for any MiniGrid id."""
    from core.gridworld import farama, vector  # listing the tasks should not load pygame

    if num_envs < 1:
        raise ValueError(f"num_envs must be at least 1, not {num_envs}.")
    if env_id in TASKS:
        return vector.GridVectorEnv(TASKS[env_id], num_envs)
    return farama.vector_env(env_id, num_envs)
