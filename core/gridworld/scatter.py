"""States drawn without a policy, the same for every method and seed."""

from functools import cache

import numpy as np

from core.gridworld import rules
from core.gridworld.farama import FaramaWorld
from core.gridworld.rules import BALL, COLOUR, DOOR, EMPTY, GOAL, KEY, LOCKED, State, cell, put
from core.gridworld.tasks import AnyTask, FaramaTask, Task
from core.gridworld.world import World

SEED = 2**40  # beyond those that users give
STATES_PER_LAYOUT = 20


@cache
def shared_states(task: AnyTask, count: int) -> list[State]:
    """From every stage of an episode. While the door is locked, all is on its near side."""
    if isinstance(task, FaramaTask):
        return _wandered(task, count)
    world = World(task, SEED)
    return [_scattered(world, novel=False) for _ in range(count)]


@cache
def novel_starts(task: Task, count: int) -> list[State]:
    """Solvable starts with the goal anywhere, and the agent and key on either side of the door."""
    world, starts = World(task, SEED + 1), list[State]()
    while len(starts) < count:
        if rules.solution(start := _scattered(world, novel=True), task.aim):
            starts.append(start)
    return starts


def _wandered(task: FaramaTask, count: int) -> list[State]:
    """Its stages are unknown, so these are from random play, with the agent then put anywhere."""
    world, states = FaramaWorld(task, SEED), list[State]()
    while len(states) < count:
        state, rng = world.state, world.rng
        free = [state.position, *np.flatnonzero(np.frombuffer(state.cells, np.uint8) == EMPTY)]
        states.append(
            state._replace(position=int(rng.choice(free)), direction=int(rng.integers(4)))
        )
        _, *ended = world.step(int(rng.integers(task.actions)))
        if any(ended) or world.steps == STATES_PER_LAYOUT:
            world.reset()
    return states


def _scattered(world: World, novel: bool) -> State:
    world.reset()
    start, rng = world.state, world.rng
    cells, door, columns = start.cells, start.find(DOOR), start.width
    if door >= 0:
        status = int(rng.choice([rules.OPEN, rules.CLOSED, LOCKED], p=[0.4, 0.1, 0.5]))
        cells = put(cells, door, cell(DOOR, COLOUR[cells[door]], status))
        if status == LOCKED and not novel:
            columns = door % start.width

    def free_place() -> int:
        free = np.flatnonzero(np.frombuffer(cells, np.uint8) == EMPTY)
        return int(rng.choice(free[free % start.width < columns]))

    places = {kind: start.find(kind) for kind in (KEY, BALL, *[GOAL] * novel)}
    lifted = {kind: cells[place] for kind, place in places.items() if place >= 0}
    for kind in lifted:
        cells = put(cells, places[kind], EMPTY)
    in_hand = int(rng.choice([0, *(kind for kind in lifted if kind != GOAL)]))
    carried = lifted.pop(in_hand, EMPTY)
    for code in lifted.values():
        cells = put(cells, free_place(), code)
    return State(cells, start.width, free_place(), int(rng.integers(4)), carried)
