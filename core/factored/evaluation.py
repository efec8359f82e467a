"""Scoring an agent. Every method and seed meets the same episodes and states."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from core.factored import metrics
from core.factored.agent import Agent
from core.factored.metrics import Array
from core.factored.protocols import Route
from core.factored.rollout import Episode, play
from core.gridworld.catalogue import make_world
from core.gridworld.drawing import pixels, tiles
from core.gridworld.scatter import SEED, novel_starts
from core.gridworld.tasks import AnyTask, Task

EPISODES = 100
TRANSFER_EPISODES = 20
NOVEL_STARTS = 500
FILM_FRAMES = 100


def episodes(agent: Agent, task: AnyTask, count: int, novel: bool = False) -> list[Episode]:
    """Actions are drawn from the policy, as in training."""
    worlds = [make_world(task, SEED + 2 + index) for index in range(count)]
    for world, start in zip(worlds, novel_starts(task, count) if novel else (), strict=False):
        world.state = start
    return play(agent, worlds, np.random.default_rng(SEED)).episodes


def performance(played: Sequence[Episode]) -> dict[str, float]:
    return {
        "success_rate": fmean(episode.reward > 0 for episode in played),
        "episode_return": fmean(episode.total for episode in played),
        "step_weighted_reward": fmean((episode.reward > 0) / episode.steps for episode in played),
    }


def transfer(agent: Agent, route: Route) -> dict[str, float]:
    """Over all the route's tests together, and the success on each if there are several."""
    count = NOVEL_STARTS if route.novel_starts else TRANSFER_EPISODES
    played = {_aim(task): episodes(agent, task, count, route.novel_starts) for task in route.tests}
    scores = performance([episode for some in played.values() for episode in some])
    if len(played) > 1:
        scores |= {f"success_{aim}": performance(played[aim])["success_rate"] for aim in played}
    return {f"transfer_{name}": value for name, value in scores.items()}


def disentanglement(agent: Agent) -> tuple[dict[str, float], Array]:
    """The metrics, and the mutual information [dimension, factor] behind them."""
    scene = agent.representation.scene
    latents = agent.encode(scene.states).numpy(force=True).astype(float)
    information = metrics.mutual_information(latents, scene.factors(scene.states))
    scores = {
        "mig": metrics.information_gap(information),
        "block_mig": metrics.information_gap(information, agent.representation.factor_size),
        "correlation_norm": metrics.correlation_norm(latents),
    }
    return scores, information


def film(agent: Agent, task: AnyTask) -> Array:
    """The start of one episode: uint8 [frame, height, width, 3]."""
    rollout = play(agent, [make_world(task, SEED + 2)], np.random.default_rng(SEED))
    shown = [*rollout.frames, rollout.next_frames[-1]][:FILM_FRAMES]
    return pixels(tiles([rollout.states[frame] for frame in shown], (task.height, task.width)))


def _aim(task: AnyTask) -> str:
    return task.aim if isinstance(task, Task) else task.id
