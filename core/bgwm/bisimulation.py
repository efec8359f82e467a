"""The pairwise bisimulation loss, with its gradient in closed form.

With d_ij = |z_i - z_j| and the constant target t_ij = |r_i - r_j| + |z'_i - z'_j|, the loss is the
mean of smooth_l1(d_ij - t_ij) over all B² pairs. Its gradient at z_i is 2/B² times
sum_j w_ij (z_i - z_j), where w_ij = clamp(d_ij - t_ij, -1, 1) / d_ij. Both are symmetric in i and
j, so only strips of the upper triangle are formed, and none is kept for the backward pass.
"""

from typing import Any

import torch
from torch import Tensor

STRIP_ROW_COUNT = 64
# Keeps w finite where all latents coincide.
MIN_SQUARED_DISTANCE = 1e-10


def compute_bisimulation_loss(latent: Tensor, next_latent: Tensor, reward: Tensor) -> Tensor:
    """Return the [member] loss. Only `latent` receives a gradient.

    `latent` and `next_latent` are [member, feature, batch], and may differ in feature count.
    `reward` is [member, 1, batch].
    """
    loss: Tensor = _BisimulationLoss.apply(latent, next_latent, reward)
    return loss


class _PairwiseDistances:
    """Euclidean distances as one matrix product: (-2x, 1, |x|²) · (y, |y|², 1) = |x - y|²."""

    def __init__(self, points: Tensor) -> None:
        # Centering avoids catastrophic cancellation far from the origin.
        self.points = points - points.mean(2, keepdim=True)
        squared_norms = (self.points * self.points).sum(1, keepdim=True)
        # Bias the norms upward: if rounding shrank a short distance, w would amplify its gradient.
        squared_norms *= 1 + 4 * torch.finfo(points.dtype).eps
        ones = torch.ones_like(squared_norms)
        self.homogeneous_points = torch.cat([self.points, ones], dim=1)
        self._left = torch.cat([-2 * self.points, ones, squared_norms], dim=1).mT
        self._right = torch.cat([self.points, squared_norms, ones], dim=1)

    def compute_strip(self, start: int, stop: int) -> Tensor:
        """Return the distances [member, start:stop, start:]."""
        squared = torch.bmm(self._left[:, start:stop], self._right[:, :, start:])
        return squared.clamp_min_(MIN_SQUARED_DISTANCE).sqrt_()


class _BisimulationLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, latent: Tensor, next_latent: Tensor, reward: Tensor) -> Tensor:
        member_count, _, batch_size = latent.shape
        distances, next_distances = _PairwiseDistances(latent), _PairwiseDistances(next_latent)
        points = distances.homogeneous_points
        total = latent.new_zeros(member_count)
        weighted_sums = torch.zeros_like(points)  # sum_j w_ij z_j, then sum_j w_ij as the last row
        for start in range(0, batch_size, STRIP_ROW_COUNT):
            stop = min(start + STRIP_ROW_COUNT, batch_size)
            row_count = stop - start
            distance = distances.compute_strip(start, stop)
            error = next_distances.compute_strip(start, stop)
            scratch = reward.mT[:, start:stop] - reward[:, :, start:]
            torch.sub(distance, error.add_(scratch.abs_()), out=error)
            error.diagonal(dim1=1, dim2=2).zero_()
            slope = torch.clamp(error, -1, 1, out=scratch)
            # The diagonal block contains each pair twice, and the rest of the strip contains it
            # once.
            error.sub_(slope, alpha=0.5)
            slope[:, :, :row_count].mul_(0.5)
            total += error.mul_(slope).sum((1, 2))
            weight = slope.div_(distance)
            weighted_sums[:, :, start:stop] += torch.bmm(points[:, :, start:], weight.mT)
            weighted_sums[:, :, start:] += torch.bmm(points[:, :, start:stop], weight)
        ctx.save_for_backward(distances.points * weighted_sums[:, -1:] - weighted_sums[:, :-1])
        return total * (2 / batch_size**2)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        (direction,) = ctx.saved_tensors
        return direction * (grad * (2 / direction.shape[2] ** 2))[:, None, None], None, None
