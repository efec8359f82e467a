"""A trained encoder as a standalone torch.nn module."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Encoder(nn.Module):
    """A trained BGWM encoder, including the normalization of its inputs.

    Args:
        weights: The saved weights of a trial, by name.
    """

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()

        def load_layer(name: str) -> nn.Module:
            weight = weights[f"{name}.weight"]
            layer = nn.LayerNorm(len(weight)) if weight.ndim == 1 else nn.Linear(*weight.T.shape)
            layer.load_state_dict({"weight": weight, "bias": weights[f"{name}.bias"]})
            return layer

        self.layers = nn.Sequential()
        if "encoder.linear1.weight" in weights:
            for depth in 1, 2:
                self.layers += nn.Sequential(
                    load_layer(f"encoder.linear{depth}"),
                    load_layer(f"encoder.norm{depth}"),
                    nn.GELU(),
                )
            self.layers.append(load_layer("encoder.linear3"))
        self.layers.append(load_layer("mean"))
        observation_size = next(self.parameters()).shape[1]
        self.mean = nn.Buffer(weights.get("observation.mean", torch.zeros(observation_size)))
        self.scale = nn.Buffer(weights.get("observation.scale", torch.ones(observation_size)))

    def forward(self, observations: Any) -> Tensor:
        """Encode raw observations.

        Args:
            observations: An array or tensor of shape [..., observation].

        Returns:
            The latent means, of shape [..., latent].

        Raises:
            ValueError: If the last dimension is not the observation size of the training data.
        """
        if not isinstance(observations, Tensor):
            observations = np.array(observations, order="C")
        raw = torch.as_tensor(observations, dtype=self.mean.dtype, device=self.mean.device)
        if raw.shape[-1:] != self.mean.shape:
            raise ValueError(f"Observations need {len(self.mean)} columns, not {list(raw.shape)}.")
        standardized = (raw - self.mean) / self.scale
        latents: Tensor = self.layers(standardized.to(next(self.parameters()).dtype))
        return latents
