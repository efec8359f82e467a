"""Finding and fetching the distinct rows of a table."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Indices = NDArray[np.intp]


def distinct(indices: Indices, size: int) -> tuple[Indices, Indices]:
    """As `np.unique` with the inverse, for indices below `size`, but unsorted and in linear time.

    The order follows from where the indices lie, not from their values.
    """
    flat, places = indices.ravel(), np.arange(indices.size)
    slots = np.empty(size, np.intp)
    slots[flat] = places
    used = flat[slots.take(flat) == places]
    slots[used] = places[: len(used)]
    return used, slots.take(indices)


def rows_of(table: Tensor, rows: Indices) -> Tensor:
    return table.index_select(0, torch.from_numpy(rows).to(table.device))
