"""From states to latents. `observe` prepares a rollout's frames once; minibatches index them."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from core.factored.indexing import rows_of
from core.factored.layers import MLP, Dense
from core.factored.patches import PATCH_SIZE, Patches, patches_of
from core.factored.places import dense_over_places
from core.factored.scene import Scene
from core.gridworld.drawing import Tiles, pixels, tiles
from core.gridworld.rules import State


class Encoder(nn.Module):
    tiles_at_once = 100_000  # bounds the memory of scoring many states

    def __init__(self, scene: Scene, size: int) -> None:
        super().__init__()
        self.scene, self.size = scene, size

    def observe(self, states: Sequence[State], device: torch.device) -> Any:
        """What `forward` takes. Indexing it with an array of rows gives those states' part."""
        raise NotImplementedError


class SmallEncoder(Encoder):
    """Two convolutions, computed once for each distinct input, and three dense layers."""

    def __init__(self, scene: Scene, size: int) -> None:
        super().__init__(scene, size)
        self.first = Dense(PATCH_SIZE, 16)
        self.second = Dense(4 * 4 * 16, 32)
        self.dense = _dense(32 * math.prod(side - 2 for side in scene.canvas), size)

    def observe(self, states: Sequence[State], device: torch.device) -> Patches:
        return patches_of(states, self.scene.canvas, device)

    def forward(self, patches: Patches) -> Tensor:
        blocks, windows, frames = patches.blocks, patches.windows, patches.frames
        hidden = self.first(patches.pixels).relu_()
        # [patch row, patch column × channel, window's corner row, its column, output]
        weight = self.second.weight.view(2, 2, 2, 2 * 16, 32).permute(1, 3, 0, 2, 4)
        # What each block adds to a window, from each of its corners.
        parts = rows_of(hidden, blocks.ravel()).view(len(blocks), -1) @ weight.reshape(4 * 16, -1)
        added = rows_of(parts.view(-1, 32), (4 * windows + np.arange(4)).T.ravel())
        hidden = added.view(4, -1, 32).sum(0).add_(self.second.bias).relu_()
        first, *_ = self.dense
        return self.dense.after_first(dense_over_places(cast(Dense, first), hidden, frames))


class ImpalaEncoder(Encoder):
    """The residual network of Espeholt et al."""

    tiles_at_once = 4000

    def __init__(self, scene: Scene, size: int) -> None:
        super().__init__(scene, size)
        self.convolutions = residual_network()
        self.dense = _dense(32 * math.prod(scene.canvas), size)  # pooled to one per tile

    def observe(self, states: Sequence[State], device: torch.device) -> Tiles:
        return tiles(states, self.scene.canvas)

    def forward(self, ids: Tiles) -> Tensor:
        frames = torch.from_numpy(pixels(ids)).to(next(self.parameters()).device)
        return self.dense(self.convolutions(frames.permute(0, 3, 1, 2) / 255).flatten(1))


class FactorEncoder(Encoder):
    """The true factors, standardised. It has nothing to learn."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene, len(scene.factor_names))
        values = scene.factors(scene.states).astype("float32")
        self._mean, self._spread = values.mean(0), values.std(0)

    def observe(self, states: Sequence[State], device: torch.device) -> Tensor:
        return torch.from_numpy((self.scene.factors(states) - self._mean) / self._spread).to(device)

    def forward(self, factors: Tensor) -> Tensor:
        return factors


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.add(self.second(self.first(inputs.relu()).relu_()))


def residual_network() -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, channels in (3, 16), (16, 32), (32, 32):
        layers += [nn.Conv2d(before, channels, 3, padding=1), nn.MaxPool2d(3, 2, padding=1)]
        layers += [_Residual(channels), _Residual(channels)]
    return nn.Sequential(*layers, nn.ReLU())


def _dense(inputs: int, size: int) -> MLP:
    return MLP([inputs, 256, max(40, size), size])  # a narrower layer's ReLUs would all die


IMAGE_ENCODERS = {"small": SmallEncoder, "impala": ImpalaEncoder}
