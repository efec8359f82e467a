"""Adam with gradient clipping. torch.optim's bookkeeping would cost as much as the arithmetic."""

from collections.abc import Iterable

import torch
from torch import Tensor


class ClippedAdam:
    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, max_norm: float) -> None:
        self._parameters = list(parameters)
        self.learning_rate, self._max_norm = learning_rate, max_norm
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._steps = self._means[0].new_zeros(())
        self.state = [*self._means, *self._squares, self._steps]

    def step(self, loss: Tensor) -> Tensor:
        """Returns the gradient's norm before clipping."""
        found = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        gradients = [gradient.contiguous() for gradient in found]  # Adam's kernel ignores strides
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        torch._fused_adam_(
            self._parameters,
            gradients,
            self._means,
            self._squares,
            [],
            [self._steps.add_(1)] * len(gradients),
            lr=self.learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0,
            eps=1e-5,
            amsgrad=False,
            maximize=False,
            grad_scale=(norm / self._max_norm).clamp_min_(1),
        )
        return torch.as_tensor(norm)
