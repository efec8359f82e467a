"""MaskedFD: each factor's next value is predicted from as few parents as will do."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from core.factored.config import FactoredConfig
from core.factored.representations.base import Batch, Losses, Representation
from core.factored.scene import Scene

HIDDEN = 32
# Adam moves every parameter at one pace, which alone would take a gate most of a run to close.
GATE_GAIN = 5.0
FIRST_LOGIT = 2.0  # gates start mostly open, so that a parent can show its use


class MaskedFD(Representation):
    uses_pairs = True

    def __init__(self, config: FactoredConfig, scene: Scene) -> None:
        super().__init__(config, scene)
        factors, size = config.latent_size, self.encoder.size
        self.gates = nn.Parameter(torch.full((factors, factors), FIRST_LOGIT / GATE_GAIN))
        # One small network for each factor. The action chooses its hidden layer's bias.
        self.from_parents = nn.Parameter(torch.randn(factors, HIDDEN, size) / size**0.5)
        self.from_action = nn.Parameter(torch.randn(factors, HIDDEN, scene.actions) / 4)
        self.to_factor = nn.Parameter(torch.randn(factors, self.factor_size, HIDDEN) / HIDDEN)
        # The discriminator sees each factor's error alone. Shown the whole latent, it could work
        # out the dynamics itself, past the mask.
        self.from_error = nn.Parameter(torch.randn(factors, HIDDEN // 2, self.factor_size) / 2)
        self.error_bias = nn.Parameter(torch.zeros(factors, HIDDEN // 2, 1))
        self.to_verdict = nn.Linear(factors * HIDDEN // 2, 1)

    def mask(self) -> Tensor:
        """[factor, parent]: the chance that the gate is open."""
        return torch.sigmoid(GATE_GAIN * self.gates)

    def predict(self, before: Tensor, actions: Tensor, gates: Tensor) -> Tensor:
        """[factor, dimension, pair], through gates of 0 or 1: [factor, parent, pair]."""
        parents = gates[:, :, None] * before.T.contiguous().unflatten(0, (-1, self.factor_size))
        taken = nn.functional.one_hot(actions, self.scene.actions)
        chosen = self.from_action @ taken.T.to(before.dtype)
        hidden = torch.baddbmm(chosen, self.from_parents, parents.flatten(1, 2)).relu_()
        return torch.bmm(self.to_factor, hidden)

    def losses(self, batch: Batch) -> Losses:
        config, mask, pairs = self.config, self.mask(), len(batch.actions)
        # Whole gates are drawn, since large weights could undo a gate that only scales its input.
        draws = torch.from_numpy(batch.rng.random((*mask.shape, pairs), np.float32))
        chance = mask[:, :, None]
        gates = (chance - chance.detach()) + (draws.to(mask.device) < chance)
        predicted = self.predict(batch.before, batch.actions, gates)
        after = batch.after.T.unflatten(0, (-1, self.factor_size))
        candidates = torch.stack([after, after.roll(1, 2)], 2)  # the pairs come in random order
        errors = (predicted[:, :, None] - candidates).flatten(2)
        hidden = torch.baddbmm(self.error_bias, self.from_error, errors).relu_()
        true, false = self.to_verdict(hidden.flatten(0, 1).T).view(2, pairs)
        own = mask.diagonal()
        cost = config.mask_sparsity * (mask.sum() - own.sum())
        scale, softplus = config.self_supervision, nn.functional.softplus
        return {
            "mask": (scale, cost + config.mask_diagonal * (1 - own).square().sum()),
            "true": (scale * config.true_weight, softplus(-true).mean()),
            "false": (scale * config.false_weight, softplus(false).mean()),
        }

    def metrics(self) -> dict[str, float]:
        mask = self.details()["mask"]
        others = mask[~np.eye(len(mask), dtype=bool)]
        return {
            "mask_density": float(others.sum() / max(1, others.size)),
            "parents_per_factor": float((mask > 0.5).sum(1).mean()),
        }

    def details(self) -> dict[str, NDArray[Any]]:
        return {"mask": self.mask().numpy(force=True)}
