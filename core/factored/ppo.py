"""PPO's update, with the representation's own losses added to its loss."""

from typing import Any

import numpy as np
import torch

from core.factored.agent import Agent
from core.factored.config import FactoredConfig
from core.factored.indexing import Indices, distinct, rows_of
from core.factored.optimiser import ClippedAdam
from core.factored.representations import Batch, Losses
from core.factored.rollout import Floats, Rollout

# Added to the advantages' spread, so that a rollout with nothing to teach is not blown up to noise.
ADVANTAGE_FLOOR = 0.05


def advantages(rollout: Rollout, worlds: int, gamma: float, gae_lambda: float) -> Floats:
    """[step]. An episode that ran out of time is worth the value of its last frame."""
    ahead = rollout.values[rollout.next_frames] * ~rollout.terminated
    errors = rollout.rewards + gamma * ahead - rollout.values[rollout.frames]
    sums = errors.reshape(worlds, -1).T.copy()  # [time, world]
    carried = (gamma * gae_lambda * ~rollout.ended).reshape(worlds, -1).T
    for time in reversed(range(len(sums) - 1)):
        sums[time] += carried[time] * sums[time + 1]
    return np.asarray(sums.T.ravel(), np.float32)


class Experience:
    """A rollout, made ready to learn from."""

    def __init__(self, rollout: Rollout, agent: Agent, config: FactoredConfig) -> None:
        self._rollout, self._agent, self._config = rollout, agent, config
        self._encoder: torch.nn.Module
        self._inputs: Any
        if agent.frozen:
            self._inputs, self._encoder = agent.encode(rollout.states), torch.nn.Identity()
        else:
            self._encoder = encoder = agent.representation.encoder
            self._inputs = encoder.observe(rollout.states, agent.device)
        gains = advantages(rollout, config.num_envs, config.gamma, config.gae_lambda)
        targets = [
            rollout.log_chances[rollout.frames, rollout.actions],
            (gains - gains.mean()) / (gains.std() + ADVANTAGE_FLOOR),
            gains + rollout.values[rollout.frames],
        ]
        self._targets = torch.from_numpy(np.stack(targets, 1)).to(agent.device)  # [step, 3]

    def minibatches(self, rng: np.random.Generator) -> list[Indices]:
        """One pass over the steps in random order, with those from one frame kept together."""
        ranks = rng.permutation(len(self._rollout.states))[self._rollout.frames]
        return np.array_split(ranks.argsort(kind="stable"), self._config.minibatches)

    def losses(self, steps: Indices, rng: np.random.Generator) -> Losses:
        rollout, agent, config = self._rollout, self._agent, self._config
        representation, device = agent.representation, agent.device
        paired = representation.uses_pairs and not agent.frozen
        pairs = rng.permutation(steps)[: config.pairs * paired]
        wanted = [rollout.frames[steps], rollout.frames[pairs], rollout.next_frames[pairs]]
        frames, rows = distinct(np.concatenate(wanted), len(rollout.states))
        rows, pair_rows = rows[: len(steps)], rows[len(steps) :]
        latents = self._encoder(self._inputs[frames])

        log_chances, values = agent.heads(latents)
        counts = np.bincount(rows, minlength=len(frames))
        shares = torch.from_numpy(counts / len(rows)).to(device, torch.float32)
        old_log_chances, gains, returns = rows_of(self._targets, steps).T
        taken = rows_of(log_chances.view(-1), rows * log_chances.shape[1] + rollout.actions[steps])
        ratios = (taken - old_log_chances).exp()
        clipped = ratios.clamp(1 - config.clip_range, 1 + config.clip_range)
        losses: Losses = {
            "policy": (1.0, -torch.minimum(ratios * gains, clipped * gains).mean()),
            "value": (
                config.value_weight,
                torch.nn.functional.mse_loss(rows_of(values, rows), returns),
            ),
            "entropy": (
                -config.entropy_weight,
                -(shares @ (log_chances.exp() * log_chances)).sum(),
            ),
        }
        if agent.frozen:
            return losses
        before, after = rows_of(latents, pair_rows).view(2, len(pairs), latents.shape[1])
        actions = torch.from_numpy(rollout.actions[pairs]).to(device)
        states = [rollout.states[frame] for frame in frames.tolist()]
        own = representation.losses(Batch(latents, shares, states, before, actions, after, rng))
        if clashes := own.keys() & losses.keys():
            raise ValueError(f"PPO has a loss named {clashes.pop()} already")
        losses |= own
        losses.pop(config.omitted_loss, None)
        return losses


def update(
    experience: Experience, optimiser: ClippedAdam, epochs: int, rng: np.random.Generator
) -> dict[str, float]:
    """Returns the mean of each loss, and of the gradient's norm."""
    seen, norms = [], []
    for _ in range(epochs):
        for steps in experience.minibatches(rng):
            losses = experience.losses(steps, rng)
            weights, values = zip(*losses.values(), strict=True)
            stacked = torch.stack(values)
            norms.append(optimiser.step(stacked @ stacked.new_tensor(weights)))
            seen.append(stacked.detach())
    means = zip(losses, torch.stack(seen).mean(0).tolist(), strict=True)
    named = {name if name == "entropy" else f"loss_{name}": mean for name, mean in means}
    return named | {"gradient_norm": torch.stack(norms).mean().item()}
