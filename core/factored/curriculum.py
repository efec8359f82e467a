"""A task of a curriculum, in which the sub-goals already learned still pay."""

from core.gridworld.rules import ACHIEVED, State
from core.gridworld.tasks import Task
from core.gridworld.world import World

# Without it an agent unlearns the earlier tasks while it searches for the new reward.
SUBGOAL_REWARD = 0.3


class Lesson(World):
    """Reaching a sub-goal earns a reward, and undoing it gives that back."""

    def __init__(self, task: Task, seed: int) -> None:
        super().__init__(task, seed)
        self._subgoals = [ACHIEVED[subgoal.aim] for subgoal in task.subgoals]

    def step(self, action: int) -> tuple[float, bool, bool]:
        before = self.state
        reward, solved, timed_out = super().step(action)
        if self.state.cells is not before.cells and not solved:
            reward = SUBGOAL_REWARD * (self._progress(self.state) - self._progress(before))
        return reward, solved, timed_out

    def _progress(self, state: State) -> int:
        return max(
            (n for n, achieved in enumerate(self._subgoals, 1) if achieved(state)), default=0
        )
