"""Finding out which loss terms a method has, without training it."""

from collections.abc import Mapping

import numpy as np
import torch

from core.factored.config import FactoredConfig
from core.factored.ppo import Experience
from core.factored.representations import Representation
from core.factored.rollout import play
from core.factored.train import Training

SMALL_ROLLOUT = {"num_envs": 2, "rollout_steps": 32, "minibatches": 1}


def find_loss_names(
    config: FactoredConfig, representations: Mapping[str, type[Representation]]
) -> list[str]:
    """Return the names of PPO's and the representation's losses on one small minibatch."""
    config, rng = config.model_copy(update=SMALL_ROLLOUT), np.random.default_rng(0)
    with torch.random.fork_rng(devices=[]):
        learner = Training(config, 0, "cpu", representations).learners[0]
        rollout = play(learner.agent, learner.worlds, rng, config.rollout_steps)
        experience = Experience(rollout, learner.agent, config)
        return list(experience.losses(experience.minibatches(rng)[0], rng))
