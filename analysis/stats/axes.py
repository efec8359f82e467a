"""Maps each dimension to the unit interval, on which its declared distribution is uniform."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.schema import Dimension
from analysis.tidy import to_cell

Array = NDArray[np.float64]

DEFAULT_NODE_COUNT = 32
MAX_ORDERED_NODES = 128  # a longer list of numbers is subsampled to this many nodes


class Axis:
    """Converts between a dimension's values, plot positions and unit coordinates."""

    def __init__(self, dimension: Dimension) -> None:
        self.dimension = dimension
        self.name = dimension.name
        self.is_ordered = dimension.is_numeric
        self.levels = sorted(dimension.choices) if self.is_ordered else list(dimension.choices)
        # Each value of a discrete dimension is at the center of a cell of equal width.
        padding = (dimension.step or 0) / 2
        bounds = (
            (-0.5, len(self.levels) - 0.5)
            if self.levels
            else (dimension.low - padding, dimension.high + padding)
        )
        self._bounds = np.log(bounds) if dimension.log else np.array(bounds)
        uses_all_values = self.levels or (
            dimension.size <= DEFAULT_NODE_COUNT and not dimension.log
        )
        node_count = int(dimension.size) if uses_all_values else DEFAULT_NODE_COUNT
        node_count = min(node_count, MAX_ORDERED_NODES) if self.is_ordered else node_count
        # Quadrature nodes: the mean over them approximates the mean over the declared range.
        self.nodes = self.snap_to_values((np.arange(node_count) + 0.5) / node_count)

    def get_positions(self, values: Iterable[Any]) -> Array:
        """Return the plot position of each value: a number itself, or the index of a choice."""
        if not self.levels:
            return np.array(list(values), dtype=float)
        index = {to_cell(level): position for position, level in enumerate(self.levels)}
        return np.array([index[to_cell(value)] for value in values], dtype=float)

    def to_unit(self, positions: Array) -> Array:
        low, high = self._bounds
        scaled = np.log(positions) if self.dimension.log else positions
        return np.asarray((scaled - low) / (high - low))

    def from_unit(self, units: Array) -> Array:
        low, high = self._bounds
        scaled = low + units * (high - low)
        return np.asarray(np.exp(scaled) if self.dimension.log else scaled)

    def snap_to_values(self, units: Array) -> Array:
        """Return the unit coordinates of the valid values that are nearest to `units`."""
        if self.dimension.size == math.inf:
            return units
        first, step = (0, 1) if self.levels else (self.dimension.low, self.dimension.step or 1)
        index = np.round((self.from_unit(units) - first) / step).clip(0, self.dimension.size - 1)
        return self.to_unit(first + step * index)

    def get_value_at(self, unit: float) -> Any:
        """Return the dimension's value at the unit coordinate `unit`."""
        position = self.from_unit(self.snap_to_values(np.array(unit)))
        if self.levels:
            return self.levels[round(float(position))]
        return self.dimension.restore_value(position.clip(self.dimension.low, self.dimension.high))

    def get_limits(self) -> tuple[float, float]:
        low, high = self.from_unit(np.array([0.0, 1.0])).tolist()
        return low, high
