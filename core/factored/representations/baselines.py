"""The two baselines that are given the true factors."""

import torch
from torch import nn

from core.factored.config import FactoredConfig
from core.factored.encoders import IMAGE_ENCODERS, Encoder, FactorEncoder
from core.factored.representations.base import Batch, Losses, Representation
from core.factored.scene import Scene


class Expert(Representation):
    def make_encoder(self) -> Encoder:
        self.factor_size = 1
        return FactorEncoder(self.scene)

    def carried_to(self, scene: Scene) -> Representation:
        return Expert(self.config, scene)  # other factors may vary there


class Supervised(Representation):
    """One block of the latent and one linear classifier for each true factor."""

    def __init__(self, config: FactoredConfig, scene: Scene) -> None:
        super().__init__(config, scene)
        factors, classes = len(scene.factor_names), max(*scene.canvas, 6)  # there are 6 colours
        self.weight = nn.Parameter(torch.randn(factors, classes, self.factor_size) / 2)
        self.bias = nn.Parameter(torch.zeros(factors, classes, 1))

    def make_encoder(self) -> Encoder:
        size = len(self.scene.factor_names) * self.factor_size
        return IMAGE_ENCODERS[self.config.encoder](self.scene, size)

    def losses(self, batch: Batch) -> Losses:
        blocks = batch.latents.T.unflatten(0, (-1, self.factor_size))  # [factor, dimension, frame]
        logits = torch.baddbmm(self.bias, self.weight, blocks)
        truth = torch.from_numpy(self.scene.factors(batch.states).T).to(logits.device, torch.int64)
        errors = nn.functional.cross_entropy(logits, truth, reduction="none")  # [factor, frame]
        return {"factors": (self.config.supervised_weight, errors.mean(0) @ batch.shares)}
