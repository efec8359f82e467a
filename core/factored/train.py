"""One whole training: the source tasks, any transfer, and the scores. It can pause and resume."""

import io
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from statistics import fmean

import numpy as np
import torch

from core.factored import evaluation
from core.factored.agent import Agent
from core.factored.config import METRIC_NAMES, SOLVED, TRANSFER_METRIC_NAMES, FactoredConfig
from core.factored.learner import Learner
from core.factored.protocols import Route, route
from core.factored.representations import REPRESENTATIONS, Representation
from core.factored.scene import Scene
from core.result import TrainingResult


class Training:
    def __init__(
        self,
        config: FactoredConfig,
        seed: int,
        device: str = "cpu",
        representations: Mapping[str, type[Representation]] = REPRESENTATIONS,
    ) -> None:
        self.route = route(config)
        method = config.method if config.method in representations else config.whole_method
        with _seeded(seed):
            representation = representations[method](
                config, Scene(self.route.source[-1], self.route.canvas)
            )
            agent = Agent(representation, self.route.source[-1].actions).to(device)
        source = Learner(agent, self.route.source, config.steps, np.random.default_rng([seed, 0]))
        self.learners = [source]
        if self.route.new_heads:
            self.learners.append(_new_heads(agent, self.route, config.transfer_steps, seed))

    def advance(self, share: float) -> None:
        """Train until that share of all the steps is done."""
        until = share * sum(learner.budget for learner in self.learners)
        for learner in self.learners:
            with _repeatable(learner.agent.device):
                learner.advance(math.ceil(until))
            until -= learner.budget

    def checkpoint(self) -> bytes:
        file = io.BytesIO()
        torch.save([learner.state_dict() for learner in self.learners], file)
        return file.getvalue()

    def restore(self, checkpoint: bytes) -> None:
        stored = torch.load(io.BytesIO(checkpoint), "cpu", weights_only=True)
        for learner, saved in zip(self.learners, stored, strict=True):
            learner.load_state_dict(saved)

    def result(self) -> TrainingResult:
        """The scores of the agent as it is now. Scoring does not change later training."""
        source, last = self.learners[0], self.learners[-1]
        curves = dict(source.curves)
        if last is not source:
            curves |= {f"transfer_{name}": curve for name, curve in last.curves.items()}
        if any(learner.diverged for learner in self.learners):
            names = [*METRIC_NAMES, *source.agent.representation.metrics()]
            names += TRANSFER_METRIC_NAMES if self.route.tests else ()
            return TrainingResult(dict.fromkeys(names, math.nan), curves)

        agent, task = source.agent, self.route.source[-1]
        metrics = evaluation.performance(evaluation.episodes(agent, task, evaluation.EPISODES))
        scores, information = evaluation.disentanglement(agent)
        shortfall = metrics["success_rate"] - SOLVED
        metrics = {
            # At most −1 when unsolved, which no MIG on another seed can make up for.
            "solved_mig": scores["mig"] if shortfall >= 0 else shortfall - 1,
            **metrics,
            "steps_to_90": source.steps_to_90,
            "mean_training_return": fmean(curves.get("training_return", {0: 0}).values()),
            **scores,
            **agent.representation.metrics(),
            **(evaluation.transfer(last.agent, self.route) if self.route.tests else {}),
        }
        details = {
            "mutual_information": information,
            "factor_names": np.array(agent.representation.scene.factor_names),
            "episode": evaluation.film(agent, task),
            **agent.representation.details(),
        }
        weights = {name: it.numpy(force=True).copy() for name, it in agent.state_dict().items()}
        curves = {name: dict(curve) for name, curve in curves.items()}
        return TrainingResult(metrics, curves, weights, details)


def _new_heads(source: Agent, way: Route, steps: int, seed: int) -> Learner:
    with _seeded(seed + 2**32):
        carried = source.representation.carried_to(Scene(way.new_heads[-1], way.canvas))
        agent = Agent(carried, way.new_heads[-1].actions, frozen=True).to(source.device)
    return Learner(agent, way.new_heads, steps, np.random.default_rng([seed, 1]))


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(np.random.SeedSequence(seed).generate_state(1).item())
        yield


@contextmanager
def _repeatable(device: torch.device) -> Iterator[None]:
    """Left alone, a card sums gradients in whatever order its threads end, and PPO magnifies it."""
    before = torch.get_deterministic_debug_mode()
    if device.type == "cuda" and not before:
        torch.set_deterministic_debug_mode("warn")  # a user's loss may have no repeatable kernel
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)
