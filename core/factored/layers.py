"""Dense layers for small batches, where calling a layer costs as much as its arithmetic."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

RELU_GAIN = math.sqrt(2)


def orthogonal(inputs: int, outputs: int, gain: float = RELU_GAIN) -> Tensor:
    """A first value for a weight of [input, output]."""
    return nn.init.orthogonal_(torch.empty(inputs, outputs), gain)


class Dense(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(orthogonal(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, inputs, self.weight)


class MLP(nn.ModuleList):
    """Dense layers with ReLUs between them."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__(Dense(*pair) for pair in pairwise(sizes))

    def __call__(self, inputs: Tensor) -> Tensor:
        first, *_ = self
        return self.after_first(first(inputs))

    def after_first(self, outputs: Tensor) -> Tensor:
        _, *others = self
        for layer in others:
            outputs = layer(outputs.relu_())
        return outputs
