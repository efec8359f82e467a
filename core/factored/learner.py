"""Training one agent on a task, or on a curriculum of tasks."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from core.factored.agent import Agent
from core.factored.config import SOLVED
from core.factored.curriculum import Lesson
from core.factored.optimiser import ClippedAdam
from core.factored.ppo import Experience, update
from core.factored.rollout import play
from core.gridworld.catalogue import make_world
from core.gridworld.tasks import AnyTask, Task

RECENT_EPISODES = 100
CURVE_POINTS = 100
# A random policy stumbles on early sub-goals, so success alone would not show that one is learned.
PROMOTION_RETURN = 0.7


class Learner:
    def __init__(
        self, agent: Agent, tasks: Sequence[AnyTask], budget: int, rng: np.random.Generator
    ) -> None:
        """Each task is left once it is learned, or at the end of its even share of the budget."""
        self.agent, self.tasks, self._rng = agent, tasks, rng
        self._config = config = agent.representation.config
        self.budget = math.ceil(budget / config.rollout_size) * config.rollout_size
        trained = (agent.heads if agent.frozen else agent).parameters()
        self._optimiser = ClippedAdam(trained, config.learning_rate, config.max_grad_norm)
        self.steps = 0
        self.steps_to_90 = math.inf
        self.diverged = False
        self.curves: dict[str, dict[int, float]] = defaultdict(dict)
        self._begin(0)

    def advance(self, until: int) -> None:
        """Train until at least that many steps are done."""
        config, agent = self._config, self.agent
        while self.steps < min(until, self.budget) and not self.diverged:
            rollout = play(agent, self.worlds, self._rng, config.rollout_steps)
            experience = Experience(rollout, agent, config)
            self._optimiser.learning_rate = config.learning_rate * (1 - self.steps / self.budget)
            losses = update(experience, self._optimiser, config.epochs, self._rng)
            self.steps += config.rollout_size
            self._recent += (episode.reward for episode in rollout.episodes)
            self._review(losses)

    def _begin(self, stage: int) -> None:
        self._stage, self._began = stage, self.steps
        seeds = self._rng.integers(2**63, size=self._config.num_envs).tolist()
        task = self.tasks[stage]
        self.worlds = [
            Lesson(task, seed) if stage and isinstance(task, Task) else make_world(task, seed)
            for seed in seeds
        ]
        self._recent: deque[float] = deque(maxlen=RECENT_EPISODES)

    def _review(self, losses: dict[str, float]) -> None:
        self.diverged = not all(map(math.isfinite, losses.values()))
        recent, on_last_task = self._recent, self._stage == len(self.tasks) - 1
        # Failures end last, so a first episode that is still running counts as one.
        count = max(len(recent), min(len(self.worlds), RECENT_EPISODES))
        success = sum(reward > 0 for reward in recent) / count
        mean_return = math.fsum(recent) / count
        points = dict(losses)
        points["training_success"] = success * on_last_task
        points["training_return"] = mean_return * on_last_task
        if len(self.tasks) > 1:
            points |= {"stage": self._stage, "stage_return": mean_return}
        updates_left = (self.budget - self.steps) // self._config.rollout_size
        if updates_left % math.ceil(self.budget / self._config.rollout_size / CURVE_POINTS) == 0:
            for name, value in points.items():
                self.curves[name][self.steps] = value

        # Until the first time limit, only the successful episodes have ended.
        settled = self.steps - self._began >= len(self.worlds) * self.worlds[0].max_steps
        enough = settled and len(recent) == RECENT_EPISODES
        if on_last_task and enough and success >= SOLVED:
            self.steps_to_90 = min(self.steps_to_90, self.steps)
        learned = enough and mean_return >= PROMOTION_RETURN
        overdue = self.steps >= self.budget * (self._stage + 1) / len(self.tasks)
        if (learned or overdue) and not on_last_task:
            self._begin(self._stage + 1)

    def state_dict(self) -> dict[str, Any]:
        return {
            "agent": self.agent.state_dict(),
            "optimiser": self._optimiser.state,
            "stage": self._stage,
            "worlds": [world.state_dict() for world in self.worlds],
            "rng": self._rng.bit_generator.state,
            "recent": list(self._recent),
            "progress": (self.steps, self._began, self.steps_to_90, self.diverged),
            "curves": dict(self.curves),
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.agent.load_state_dict(saved["agent"])
        for tensor, stored in zip(self._optimiser.state, saved["optimiser"], strict=True):
            tensor.copy_(stored)
        self._begin(saved["stage"])
        for world, state in zip(self.worlds, saved["worlds"], strict=True):
            world.load_state_dict(state)
        self._rng.bit_generator.state = saved["rng"]
        self._recent += saved["recent"]
        self.steps, self._began, self.steps_to_90, self.diverged = saved["progress"]
        self.curves.update(saved["curves"])
