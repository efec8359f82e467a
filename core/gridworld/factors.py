"""The ground-truth factors of a state."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from core.gridworld import rules
from core.gridworld.rules import BALL, BOX, COLOUR, DOOR, GOAL, KEY, KIND, STATUS, WALL, State

# One list for all tasks. What a task lacks, or the agent carries, is at (0, 0).
FACTOR_NAMES = (
    "agent_x",
    "agent_y",
    "direction",
    "target_x",  # the goal or the box
    "target_y",
    "key_x",
    "key_y",
    "ball_x",
    "ball_y",
    "door_x",
    "door_y",
    "door_open",
    "door_locked",
    "holding_key",
    "holding_ball",
    "door_colour",
    "ball_colour",
    "target_colour",
    "north_gap",  # in the walls of FourRooms
    "south_gap",
    "west_gap",
    "east_gap",
)


def factors(states: Sequence[State]) -> NDArray[np.uint8]:
    """[state, factor]"""
    return np.frombuffer(b"".join(map(_factors, states)), np.uint8).reshape(len(states), -1)


@lru_cache(1 << 15)
def _factors(state: State) -> bytes:
    cells, width, position, direction, carried, _, _ = state
    target = max(state.find(GOAL), state.find(BOX), 0)
    key, ball, door = (max(state.find(kind), 0) for kind in (KEY, BALL, DOOR))

    def place(index: int) -> tuple[int, int]:
        return index % width, index // width

    def colour(index: int) -> int:
        return COLOUR[cells[index]] if index else 0

    middle = width // 2
    lines = cells[middle::width], cells[middle * width : (middle + 1) * width]
    gaps = [i for line in lines for i, code in enumerate(line) if KIND[code] != WALL]
    if door or len(gaps) != 4:
        gaps = [0] * 4
    return bytes(
        [
            *place(position),
            direction,
            *place(target),
            *place(key),
            *place(ball),
            *place(door),
            door > 0 and STATUS[cells[door]] == rules.OPEN,
            STATUS[cells[door]] == rules.LOCKED,
            KIND[carried] == KEY,
            KIND[carried] == BALL,
            colour(door),
            COLOUR[carried] if KIND[carried] == BALL else colour(ball),
            colour(target),
            *gaps,
        ]
    )
