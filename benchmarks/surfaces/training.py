"""The job that trains a surface's nodes. Pool processes cannot import it from `__main__.py`."""

from collections.abc import Sequence

import numpy as np

from benchmarks.surfaces import SEEDS
from core.bgwm.config import BGWMConfig


def compute_selectivities(configs: Sequence[dict]) -> np.ndarray:
    """Train every config on every seed, and return the selectivities with shape [config, seed]."""
    from core.bgwm.train import train

    results = train([(BGWMConfig(**config), seed) for config in configs for seed in SEEDS])
    return np.reshape([result.metrics["selectivity"] for result in results], (-1, len(SEEDS)))
