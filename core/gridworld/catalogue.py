"""From any id to its task and its worlds: ours where they cover it, and otherwise Farama's."""

from core.gridworld.farama import FaramaWorld, describe
from core.gridworld.tasks import TASKS, AnyTask, Task
from core.gridworld.world import World

AnyWorld = World | FaramaWorld


def find_task(env_id: str) -> AnyTask:
    return TASKS.get(env_id) or describe(env_id)


def make_world(task: AnyTask, seed: int) -> AnyWorld:
    return World(task, seed) if isinstance(task, Task) else FaramaWorld(task, seed)
