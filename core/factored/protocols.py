"""What each transfer protocol trains on, and what it is then tested on."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.factored.config import FactoredConfig, larger
from core.gridworld.catalogue import find_task
from core.gridworld.tasks import TASKS, AnyTask, Task


@dataclass(frozen=True)
class Route:
    source: Sequence[AnyTask]  # learned in turn
    new_heads: Sequence[AnyTask]  # then these, by new heads on the frozen encoder
    tests: Sequence[AnyTask]
    novel_starts: bool = False

    @property
    def canvas(self) -> tuple[int, int]:
        tasks = [*self.source, *self.tests]
        return max(task.height for task in tasks), max(task.width for task in tasks)


def route(config: FactoredConfig) -> Route:
    env, blocked = find_task(config.env), TASKS[config.blocked_env]

    def lessons(task: AnyTask) -> Sequence[AnyTask]:
        return [*task.subgoals, task] if config.curriculum and isinstance(task, Task) else [task]

    match config.protocol:
        case "none":
            return Route(lessons(env), [], [])
        case "bottom_up":
            return Route(blocked.subgoals, lessons(blocked), [blocked])
        case "top_down":  # no curriculum, which would teach the very tests
            return Route([blocked], [], blocked.subgoals)
        case "task":
            return Route(lessons(blocked), lessons(env), [env])
        case "scale":
            return Route(lessons(env), [], [larger(config.env) or env])
        case "state":
            return Route(lessons(env), [], [env], novel_starts=True)
