"""MiniGrid's step rule, on states that can be hashed and so need computing only once."""

from collections.abc import Callable
from typing import NamedTuple

from minigrid.core.actions import Actions
from minigrid.core.constants import OBJECT_TO_IDX, STATE_TO_IDX

from core.gridworld.tasks import Aim, Task

ACTIONS = Task.actions
LEFT, RIGHT, FORWARD, PICK_UP, DROP, TOGGLE, DONE = map(int, Actions)
FLOOR, WALL, DOOR, KEY, BALL, BOX, GOAL = (
    OBJECT_TO_IDX[name] for name in ("empty", "wall", "door", "key", "ball", "box", "goal")
)
OPEN, CLOSED, LOCKED = (STATE_TO_IDX[name] for name in ("open", "closed", "locked"))


def cell(kind: int, colour: int = 0, status: int = 0) -> int:
    """MiniGrid's three numbers for an object, in one byte."""
    return kind * 18 + colour * 3 + status


# By cell. As bytes, they also map a whole grid through `bytes.translate`.
KIND = bytes(code // 18 for code in range(256))
COLOUR = bytes(code % 18 // 3 for code in range(256))
STATUS = bytes(code % 3 for code in range(256))
WALKABLE = bytes(
    kind in (FLOOR, GOAL) or (kind, status) == (DOOR, OPEN)
    for kind, status in zip(KIND, STATUS, strict=True)
)
EMPTY = cell(FLOOR)


class State(NamedTuple):
    cells: bytes  # row by row
    width: int
    position: int  # the agent's index into `cells`
    direction: int  # east, south, west, north
    carried: int = EMPTY
    view: int = 7  # cells a side that the agent can see
    sees_through: bool = False  # walls

    def find(self, kind: int) -> int:
        """Where the first object of that kind lies, or -1."""
        return self.cells.translate(KIND).find(kind)


def act(state: State, action: int) -> State:
    """The next state, which is the same object if the action does nothing."""
    cells, width, position, direction, carried, _, _ = state
    if action <= RIGHT:
        return State(cells, width, position, (direction + 2 * action - 1) % 4, carried)
    ahead = position + (1, width, -1, -width)[direction]
    met = cells[ahead]
    kind = KIND[met]
    if action == FORWARD and WALKABLE[met]:
        return State(cells, width, ahead, direction, carried)
    if action == PICK_UP and kind in (KEY, BALL, BOX) and carried == EMPTY:
        left, carried = EMPTY, met
    elif action == DROP and met == EMPTY and carried != EMPTY:
        left, carried = carried, EMPTY
    elif action == TOGGLE and kind == BOX:
        left = EMPTY
    elif (
        action == TOGGLE
        and kind == DOOR
        and (STATUS[met] != LOCKED or carried == cell(KEY, COLOUR[met]))
    ):
        left = cell(DOOR, COLOUR[met], CLOSED if STATUS[met] == OPEN else OPEN)
    else:
        return state
    return State(put(cells, ahead, left), width, position, direction, carried)


def put(cells: bytes, position: int, code: int) -> bytes:
    return b"%b%c%b" % (cells[:position], code, cells[position + 1 :])


def _door_is_clear(state: State) -> bool:
    return state.cells[state.find(DOOR) - 1] == EMPTY


ACHIEVED: dict[Aim, Callable[[State], bool]] = {
    "UnblockDoor": _door_is_clear,
    # A key in hand is of no use while the ball still blocks the door.
    "PickUpKey": lambda state: KIND[state.carried] == KEY and _door_is_clear(state),
    "OpenDoor": lambda state: STATUS[state.cells[state.find(DOOR)]] == OPEN,
    "ReachGoal": lambda state: KIND[state.cells[state.position]] == GOAL,
    "PickUpBox": lambda state: KIND[state.carried] == BOX,
}


def solution(start: State, aim: Aim) -> list[int] | None:
    """The fewest actions that achieve the aim, or None if none do."""
    achieved = ACHIEVED[aim]
    routes: dict[State, list[int]] = {start: []}
    frontier = [start]
    for state in frontier:
        if achieved(state):
            return routes[state]
        for action in range(DONE):
            if (after := act(state, action)) not in routes:
                routes[after] = [*routes[state], action]
                frontier.append(after)
    return None
