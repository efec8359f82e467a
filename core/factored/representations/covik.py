"""CovIK: uncorrelated latents that tell which action was taken, few of which change at once."""

import torch
from torch import nn

from core.factored.config import FactoredConfig
from core.factored.layers import MLP
from core.factored.representations.base import Batch, Losses, Representation
from core.factored.scene import Scene

RHO_AND_MU = 0.5  # the weights of the covariances and of the variances


class CovIK(Representation):
    uses_pairs = True

    def __init__(self, config: FactoredConfig, scene: Scene) -> None:
        super().__init__(config, scene)
        size = self.encoder.size
        self.inverse = MLP([2 * size, 64, scene.actions])
        self.identity = nn.Buffer(torch.eye(size), persistent=False)

    def losses(self, batch: Batch) -> Losses:
        config = self.config
        centred = batch.latents - batch.shares @ batch.latents
        covariance = (centred.T * batch.shares) @ centred
        excess = nn.functional.mse_loss(covariance, self.identity, reduction="sum")
        change = batch.after - batch.before
        logits = self.inverse(torch.cat([batch.before, change], 1))
        distances = torch.linalg.vector_norm(change.view(-1, self.factor_size), dim=1)
        scale, cross_entropy = config.self_supervision, nn.functional.cross_entropy
        return {
            "covariance": (scale * config.covariance_weight * RHO_AND_MU, excess),
            "inverse": (scale * config.inverse_weight, cross_entropy(logits, batch.actions)),
            "smoothness": (
                scale * config.smoothness_weight,
                (distances - config.margin).relu().mean(),
            ),
        }
