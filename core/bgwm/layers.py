"""Layers whose weights have a leading member axis.

Activations are [member, feature, batch]. With the batch last, every vector loop and matrix product
has a long inner axis, however narrow the layer.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

LAYER_NORM_EPSILON = 1e-5


class Affine(NamedTuple):
    weight: Tensor  # [member, output, input]
    bias: Tensor  # [member, output, 1]

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, self.weight, inputs)

    def compose_with(self, first: "Affine") -> "Affine":
        """Return the composition `self(first(x))`, which is cheaper than applying both layers."""
        return Affine(torch.bmm(self.weight, first.weight), self(first.bias))

    def center_outputs(self) -> "Affine":
        """Return the layer with LayerNorm's mean subtraction folded into its weights."""
        return Affine(*(tensor - tensor.mean(1, keepdim=True) for tensor in self))


class NormalizedLayer(NamedTuple):
    """A linear layer followed by LayerNorm and GELU."""

    linear: Affine  # with centered outputs
    gain: Tensor  # [member, output, 1]
    shift: Tensor  # [member, output, 1]

    def __call__(self, inputs: Tensor) -> Tensor:
        return functional.gelu(_apply_layer_norm(self.linear(inputs), self.gain, self.shift))


class _LayerNorm(torch.autograd.Function):
    """LayerNorm of centered features. torch's LayerNorm is slower and has no per-member gain."""

    @staticmethod
    def forward(ctx: Any, centered: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
        output = centered * centered
        inverse_std = output.sum(1, keepdim=True).div_(centered.shape[1])
        inverse_std.add_(LAYER_NORM_EPSILON).rsqrt_()
        normalized = centered * inverse_std
        ctx.save_for_backward(normalized, inverse_std, gain)
        return torch.mul(normalized, gain, out=output).add_(shift)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        normalized, inverse_std, gain = ctx.saved_tensors
        product = grad * normalized
        grad_gain = product.sum(2, keepdim=True)
        projection = torch.bmm(gain.mT, product)  # [member, 1, batch]
        grad_centered = torch.mul(grad, gain, out=product)
        grad_centered.addcmul_(normalized, projection, value=-1 / normalized.shape[1])
        grad_centered.mul_(inverse_std)
        return grad_centered, grad_gain, grad.sum(2, keepdim=True)


_apply_layer_norm: Callable[[Tensor, Tensor, Tensor], Tensor] = _LayerNorm.apply
