"""The shape that every representation has."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from core.factored.config import FactoredConfig
from core.factored.encoders import IMAGE_ENCODERS, Encoder
from core.factored.scene import Scene
from core.gridworld.rules import State

Losses = dict[str, tuple[float, Tensor]]  # name -> weight, value


@dataclass(frozen=True)
class Batch:
    """A minibatch, with each distinct frame once."""

    latents: Tensor  # [frame, latent]
    shares: Tensor  # [frame]: its part of the minibatch's steps. They sum to 1.
    states: list[State]  # by frame. Only a supervised method may look.
    # Steps of one environment, never across a reset. Empty unless the class `uses_pairs`.
    before: Tensor  # [pair, latent]
    actions: Tensor  # [pair]
    after: Tensor  # [pair, latent]
    rng: np.random.Generator  # a loss that draws only from this resumes exactly


class Representation(nn.Module):
    """An image encoder that PPO alone shapes. A subclass adds its own `losses`."""

    uses_pairs: ClassVar[bool] = False

    def __init__(self, config: FactoredConfig, scene: Scene) -> None:
        super().__init__()
        self.config, self.scene = config, scene
        self.factor_size = config.factor_size
        self.encoder = self.make_encoder()

    def make_encoder(self) -> Encoder:
        size = self.config.latent_size * self.factor_size
        return IMAGE_ENCODERS[self.config.encoder](self.scene, size)

    def carried_to(self, scene: Scene) -> "Representation":
        """What new heads are given for another task."""
        return self

    def losses(self, batch: Batch) -> Losses:
        return {}

    def metrics(self) -> dict[str, float]:
        return {}

    def details(self) -> dict[str, NDArray[Any]]:
        """Arrays to keep for figures."""
        return {}
