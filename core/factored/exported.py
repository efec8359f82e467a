"""A trained image encoder as a plain torch.nn module, for use elsewhere."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from core.factored.encoders import residual_network

PREFIX = "representation.encoder."


class Encoder(nn.Module):
    """Frames from 0 to 255 [..., height, width, 3], as arrays or tensors, to [..., latent]."""

    def __init__(self, agent: Mapping[str, Tensor]) -> None:
        super().__init__()
        weights = _under(PREFIX, agent)

        def filled(layer: nn.Module, name: str, weight: Tensor) -> nn.Module:
            layer.load_state_dict({"weight": weight, "bias": weights[f"{name}.bias"]})
            return layer

        def convolution(name: str, side: int) -> nn.Module:
            weight = weights[f"{name}.weight"].unflatten(0, (side, side, -1)).permute(3, 2, 0, 1)
            return filled(nn.Conv2d(weight.shape[1], len(weight), side, side // 2), name, weight)

        self._channels_last = "first.weight" in weights  # the order that the dense layers read
        if self._channels_last:
            first, second = convolution("first", 8), convolution("second", 4)
            self.convolutions = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())
        else:
            self.convolutions = residual_network()
            self.convolutions.load_state_dict(_under("convolutions.", weights))
        self.dense = nn.Sequential()
        for name in "dense.0", "dense.1", "dense.2":
            weight = weights[f"{name}.weight"]
            self.dense.extend([filled(nn.Linear(*weight.shape), name, weight.T), nn.ReLU()])
        del self.dense[-1]

    def forward(self, frames: Any) -> Tensor:
        frames = frames if isinstance(frames, Tensor) else np.array(frames, order="C")
        frames = torch.as_tensor(frames).to(next(self.parameters()))
        hidden = self.convolutions(frames.reshape(-1, *frames.shape[-3:]).movedim(3, 1) / 255)
        hidden = (hidden.movedim(1, 3) if self._channels_last else hidden).flatten(1)
        if hidden.shape[1] != self.dense[0].in_features:
            raise ValueError(f"It was trained on frames of another size than {list(frames.shape)}.")
        latents: Tensor = self.dense(hidden)
        return latents.reshape(*frames.shape[:-3], -1)


def _under(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {n.removeprefix(prefix): it for n, it in weights.items() if n.startswith(prefix)}
