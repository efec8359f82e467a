"""What a representation may know of the task that it is built for."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from core.gridworld.drawing import Canvas
from core.gridworld.factors import FACTOR_NAMES, factors
from core.gridworld.rules import State
from core.gridworld.scatter import shared_states
from core.gridworld.tasks import AnyTask

SHARED_STATES = 4000


class Scene:
    def __init__(self, task: AnyTask, canvas: Canvas | None = None) -> None:
        self.canvas = canvas or (task.height, task.width)
        self.actions = task.actions
        self.states = shared_states(task, SHARED_STATES)
        self._varying = np.flatnonzero(np.ptp(factors(self.states), axis=0))
        self.factor_names = [FACTOR_NAMES[index] for index in self._varying]

    def factors(self, states: Sequence[State]) -> NDArray[np.uint8]:
        """[state, factor], for the factors that vary in this task."""
        return factors(states)[:, self._varying]
