"""Applies a user's loss, which is written for one model, to a whole population."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_any_only, tree_map_only


class Step(NamedTuple):
    """The argument of a custom loss: one model's batch, with each field as [transition, width]."""

    latent: Tensor  # a sample if the method has a bottleneck, and otherwise the mean
    next_latent: Tensor  # the mean
    predicted_latent: Tensor
    predicted_reward: Tensor
    observation: Tensor
    next_observation: Tensor
    action: Tensor
    reward: Tensor


def compute_custom_loss(
    name: str, loss: Callable[[Step], object], fields: Sequence[Tensor]
) -> Tensor:
    """Return the [member] loss. `fields` are those of Step, as [member, width, transition]."""

    def compute_member_loss(step: Step) -> Tensor:
        with _AutoDeviceMode(step.latent.device):
            term = loss(step)
        if not isinstance(term, Tensor) or term.numel() != 1:
            actual = f"one of shape {list(term.shape)}" if isinstance(term, Tensor) else repr(term)
            raise TypeError(f"The loss {name} must return a tensor with one element, not {actual}.")
        return term.reshape(())

    terms: Tensor = torch.vmap(compute_member_loss)(Step(*(field.mT for field in fields)))
    return terms


class _AutoDeviceMode(TorchFunctionMode):
    """Copies CPU tensors, such as `torch.eye(8)`, to `device` in operations with GPU tensors.

    A loss that was written for the CPU then runs unchanged on a GPU.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if tree_any_only(Tensor, lambda tensor: not tensor.is_cpu, (args, kwargs)):
            args, kwargs = tree_map_only(
                Tensor, lambda tensor: tensor.to(self._device), (args, kwargs)
            )
        return func(*args, **kwargs)
