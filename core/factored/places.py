"""A dense layer over a frame's windows, computed once for each distinct window at each place.

On a large grid most frames agree in most places, so this saves most of the arithmetic.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from core.factored.indexing import Indices, rows_of
from core.factored.layers import Dense

FEWEST_PLACES = 100  # with fewer, finding the repeats costs more than it saves


def dense_over_places(layer: Dense, windows: Tensor, frames: Indices) -> Tensor:
    """[window, channel], and the windows of [frame, place] -> [frame, output]"""
    count, places = frames.shape
    if places >= FEWEST_PLACES:
        order = frames.T.argsort(1)  # [place, frame]
        ordered = np.take_along_axis(frames.T, order, 1)
        slots = (np.diff(ordered, prepend=ordered[:, :1]) > 0).cumsum(1)
        if 2 * (width := int(slots.max()) + 1) < count:
            pairs = slots + width * np.arange(places)[:, None]
            window_of_pair = np.zeros(places * width, np.intp)  # no frame uses those left at 0
            window_of_pair[pairs] = ordered
            inputs = rows_of(windows, window_of_pair).view(places, width, -1)
            parts = torch.bmm(inputs, layer.weight.view(places, inputs.shape[2], -1))
            sums: Tensor = _SumOverPlaces.apply(parts.flatten(0, 1), pairs, order)
            return sums + layer.bias
    return layer(rows_of(windows, frames.ravel()).view(count, -1))


class _SumOverPlaces(torch.autograd.Function):
    """torch's own backward pass for `embedding_bag` would sort the pairs again."""

    @staticmethod
    def forward(ctx: Any, parts: Tensor, pairs: Indices, order: Indices) -> Tensor:
        of_frame = np.empty(pairs.shape[::-1], np.intp)
        np.put_along_axis(of_frame.T, order, pairs, 1)
        firsts = np.searchsorted(pairs.ravel(), np.arange(len(parts)))
        ctx.frames, ctx.firsts, bags = (
            torch.from_numpy(it).to(parts.device) for it in (order.ravel(), firsts, of_frame)
        )
        return functional.embedding_bag(bags, parts.detach(), mode="sum")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        sums = functional.embedding_bag(ctx.frames, grad.contiguous(), ctx.firsts, mode="sum")
        return sums, None, None
