"""A population's weights as one [member, parameter] tensor, for any mix of latent sizes.

A smaller latent is padded with zero weights. They produce zero activations and receive zero
gradients, so they stay exactly zero without a mask. Every loss must preserve this invariant.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

Weights = Mapping[str, Tensor]


class PopulationParameters:
    def __init__(
        self, member_weights: Sequence[Weights], latent_sizes: Sequence[int], device: torch.device
    ) -> None:
        """On each weight axis that includes the latent, the latent dimensions must come first."""
        self._member_weights = member_weights
        self._latent_sizes = latent_sizes
        largest_weights = member_weights[latent_sizes.index(max(latent_sizes))]
        self._shapes = {name: weight.shape for name, weight in largest_weights.items()}
        rows = torch.zeros(
            len(member_weights), sum(shape.numel() for shape in self._shapes.values())
        )
        for member_index, row in enumerate(rows):
            for name, padded in self._split_by_name(row).items():
                weight = member_weights[member_index][name]
                padded[self._get_unpadded_index(member_index, name)] = weight
        self.flat = rows.to(device)
        # Views of `flat` as [member, rows, columns]. A vector is one column.
        self.leaves = {
            name: weight.view(*weight.shape[:2], -1).detach().requires_grad_()
            for name, weight in self._split_by_name(self.flat).items()
        }

    def compute_gradients(self, losses: Tensor) -> Tensor:
        """Return the [member, parameter] gradients of the [member] `losses`."""
        chunks = torch.autograd.grad(losses.sum(), list(self.leaves.values()))
        return torch.cat([chunk.flatten(1) for chunk in chunks], dim=1)

    def get_member_weights(self, member_index: int) -> dict[str, Tensor]:
        """Return one member's unpadded weights as a CPU copy, shaped like a torch.nn state dict."""
        padded = self._split_by_name(self.flat[member_index].to("cpu", copy=True))
        return {
            name: weight[self._get_unpadded_index(member_index, name)]
            for name, weight in padded.items()
        }

    def _split_by_name(self, flat: Tensor) -> dict[str, Tensor]:
        chunks = flat.split([shape.numel() for shape in self._shapes.values()], dim=-1)
        return {
            name: chunk.unflatten(-1, shape)
            for (name, shape), chunk in zip(self._shapes.items(), chunks, strict=True)
        }

    def _get_unpadded_index(self, member_index: int, name: str) -> tuple[slice | list[int], ...]:
        """Return the index that selects a member's weight `name` from the padded weight."""
        latent_size = self._latent_sizes[member_index]
        max_latent_size = max(self._latent_sizes)
        shape = self._member_weights[member_index][name].shape
        return tuple(
            slice(None)
            if size == padded_size
            else [*range(latent_size), *range(max_latent_size, padded_size)]
            for size, padded_size in zip(shape, self._shapes[name], strict=True)
        )
