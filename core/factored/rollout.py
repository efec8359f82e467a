"""Playing with a fixed policy, which sees each distinct frame once.

Each world runs on until it meets a frame that the policy has yet to see. With its own random
draws, it takes the steps that it would take in lockstep with the others.
"""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.factored.agent import Agent
from core.factored.indexing import Indices
from core.gridworld.catalogue import AnyWorld
from core.gridworld.rules import State

Floats = NDArray[np.float32]


class Episode(NamedTuple):
    reward: float  # the last, which is above 0 for a success
    steps: int
    total: float  # of its rewards within this rollout


@dataclass(frozen=True)
class Rollout:
    states: list[State]  # by frame
    log_chances: Floats  # [frame, action]
    values: Floats  # [frame]
    # By step, one world after another.
    frames: Indices
    actions: Indices
    rewards: Floats
    next_frames: Indices  # before any reset
    terminated: NDArray[np.bool_]
    ended: NDArray[np.bool_]  # terminated, or out of time
    episodes: list[Episode]  # those that ended, in the order that they did


def play(
    agent: Agent, worlds: Sequence[AnyWorld], rng: np.random.Generator, steps: int | None = None
) -> Rollout:
    """That many steps of each world, or else one episode of each."""
    numbers: dict[State, int] = {}
    states: list[State] = []
    thresholds: list[list[float]] = []  # by frame: the cumulative chances of its actions
    records: list[list[float]] = [[] for _ in worlds]
    endings: list[tuple[int, Episode]] = []

    def number(state: State) -> int:
        frame = numbers.setdefault(state, len(states))
        if frame == len(states):
            states.append(state)
        return frame

    def walk(index: int, draws: list[float]) -> Iterator[bool]:
        world, record = worlds[index], records[index]
        frame = number(world.state)
        for time, draw in enumerate(draws):
            if frame >= len(thresholds):
                yield True
            action = bisect(thresholds[frame], draw)
            reward, terminated, truncated = world.step(action)
            next_frame = number(world.state)
            record += frame, action, reward, next_frame, terminated, terminated or truncated
            frame = next_frame
            if terminated or truncated:
                total = sum(record[-6 * min(world.steps, time + 1) + 2 :: 6])
                endings.append((time, Episode(reward * terminated, world.steps, total)))
                if steps is None:
                    return
                world.reset()
                frame = number(world.state)

    walkers = [
        walk(index, rng.random(steps or world.max_steps).tolist())
        for index, world in enumerate(worlds)
    ]
    assessed = []
    while walkers:
        walkers = [walker for walker in walkers if next(walker, False)]
        if unseen := states[len(thresholds) :]:
            assessed.append(agent.assess(unseen))
            thresholds += np.exp(assessed[-1][0][:, :-1]).cumsum(1).tolist()

    log_chances, values = map(np.concatenate, zip(*assessed, strict=True))
    frames, actions, rewards, next_frames, terminated, ended = (
        np.concatenate(records).reshape(-1, 6).T
    )
    return Rollout(
        states,
        log_chances,
        values,
        frames.astype(np.intp),
        actions.astype(np.intp),
        rewards.astype(np.float32),
        next_frames.astype(np.intp),
        terminated > 0,
        ended > 0,
        [episode for _, episode in sorted(endings, key=lambda ending: ending[0])],
    )
