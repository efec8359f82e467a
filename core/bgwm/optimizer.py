"""AdamW and gradient clipping with per-member hyperparameters, which torch.optim lacks."""

import math

import torch
from torch import Tensor

BETAS = (0.9, 0.999)
EPSILON = 1e-8


def clip_rows_(gradients: Tensor, max_norm: Tensor) -> None:
    """Clip each row of [member, parameter] in place to its [member] `max_norm`."""
    norms = torch.linalg.vector_norm(gradients, dim=1)
    gradients.mul_((max_norm / (norms + 1e-6)).clamp_max_(1)[:, None])


class PopulationAdamW:
    def __init__(self, parameters: Tensor, weight_decay: Tensor) -> None:
        self._parameters = parameters  # [member, parameter], updated in place
        self._weight_decay = weight_decay[:, None]
        self._exp_avg = torch.zeros_like(self._parameters)
        self._exp_avg_sq = torch.zeros_like(self._parameters)
        # A tensor, because a CUDA graph would capture a Python number as a constant.
        self._step_count = parameters.new_zeros(())

    def step(self, gradients: Tensor, learning_rate: Tensor) -> None:
        self._step_count += 1
        lr = learning_rate[:, None]
        bias_correction1 = -torch.expm1(self._step_count * math.log(BETAS[0]))
        bias_correction2_sqrt = (-torch.expm1(self._step_count * math.log(BETAS[1]))).sqrt()
        self._exp_avg.lerp_(gradients, 1 - BETAS[0])
        self._exp_avg_sq.mul_(BETAS[1]).addcmul_(gradients, gradients, value=1 - BETAS[1])
        denominator = self._exp_avg_sq.sqrt().add_(EPSILON * bias_correction2_sqrt)
        self._parameters.mul_(1 - lr * self._weight_decay)
        step_size = lr * (bias_correction2_sqrt / bias_correction1)
        self._parameters.addcdiv_(self._exp_avg * step_size, denominator, value=-1)
