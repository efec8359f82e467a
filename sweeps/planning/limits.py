"""The number of trials that a sweep runs, which its search space limits."""

import math
from collections.abc import Sequence

from analysis.schema import Dimension
from sweeps.engine.options import MAX_TRIALS
from sweeps.engine.search.samplers import SAMPLERS
from sweeps.engine.validation import check_count
from trainables.errors import BadInput

DEFAULT_TRIAL_COUNT = 64


def resolve_trial_count(
    requested_count: int | None, dimensions: Sequence[Dimension], sampler: str
) -> int:
    grid_dimensions = SAMPLERS[sampler].select_grid_dimensions(dimensions)
    for dimension in grid_dimensions:
        if dimension.size == math.inf:
            raise BadInput(
                f"The grid sampler needs listed values: --search {dimension.name}=a,b,c."
            )
    grid_size = int(math.prod(dimension.size for dimension in grid_dimensions))
    check_count("The grid's size", grid_size, 1, MAX_TRIALS)
    if requested_count is None:
        is_full_grid = grid_dimensions == list(dimensions)
        requested_count = grid_size if is_full_grid else max(DEFAULT_TRIAL_COUNT, grid_size)
    space_size = math.prod(dimension.size for dimension in dimensions)
    return int(min(requested_count, space_size))  # No point is tried twice.
