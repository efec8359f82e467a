"""A representation with a policy and a value head."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from core.factored.layers import orthogonal
from core.factored.representations import Representation
from core.gridworld.rules import State


class Agent(nn.Module):
    def __init__(self, representation: Representation, actions: int, frozen: bool = False) -> None:
        """Training leaves a `frozen` representation as it is."""
        super().__init__()
        self.representation, self.frozen = representation, frozen
        size, gradients = representation.encoder.size, representation.config.encoder_gradients
        self.heads = Heads(size, actions, gradients)

    @property
    def device(self) -> torch.device:
        return self.heads.first.device

    @torch.inference_mode()
    def encode(self, states: Sequence[State]) -> Tensor:
        encoder, device = self.representation.encoder, self.device
        count = max(1, encoder.tiles_at_once // math.prod(encoder.scene.canvas))
        starts = range(0, len(states), count)
        parts = [encoder(encoder.observe(states[i : i + count], device)) for i in starts]
        return torch.cat(parts)

    @torch.inference_mode()
    def assess(self, states: Sequence[State]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        log_chances, values = self.heads(self.encode(states))
        return log_chances.numpy(force=True), values.numpy(force=True)


class Heads(nn.Module):
    """The policy's and the value's MLPs, side by side in one computation."""

    def __init__(self, inputs: int, actions: int, encoder_gradients: str) -> None:
        super().__init__()
        self._reach = [encoder_gradients in ("both", head) for head in ("policy", "value")]

        def both(inputs: int, outputs: int) -> nn.Parameter:
            return nn.Parameter(torch.stack([orthogonal(inputs, outputs) for _ in range(2)]))

        self.first, self.second = both(inputs, 64), both(64, 128)
        # Values start at 0, or the policy would chase their noise. They use one of the outputs.
        policy = orthogonal(128, actions, 0.01)
        self.last = nn.Parameter(torch.stack([policy, torch.zeros_like(policy)]))
        self.first_bias, self.second_bias, self.last_bias = (
            nn.Parameter(torch.zeros(2, 1, outputs)) for outputs in (64, 128, actions)
        )

    def forward(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """Log chances [frame, action] and values [frame]."""
        hidden = torch.stack([latents if reach else latents.detach() for reach in self._reach])
        hidden = torch.baddbmm(self.first_bias, hidden, self.first).tanh_()
        hidden = torch.baddbmm(self.second_bias, hidden, self.second).tanh_()
        logits, values = torch.baddbmm(self.last_bias, hidden, self.last)
        return logits.log_softmax(1), values[:, 0]
