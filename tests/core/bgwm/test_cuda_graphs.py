"""Tests of the GPU code path that run without a GPU."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from core.bgwm.batches import BatchLoader
from core.bgwm.config import BGWMConfig
from core.bgwm.domains import DOMAINS
from core.bgwm.population import Population
from core.bgwm.train import compute_max_population_size

CPU = torch.device("cpu")


@pytest.mark.parametrize("method", ["bgwm", "bgwm_plus_with_bisimulation"])
def test_traced_step_matches_eager_step_on_other_batches(method):
    """Like a CUDA graph, a trace captures the kernels and none of the Python state."""
    members = [(BGWMConfig(method=method, batch_size=400), seed) for seed in (0, 1)]
    eager, traced = Population(members, CPU), Population(members, CPU)
    first_batch, *other_batches = BatchLoader(members, eager.datasets, CPU)
    eager.step(first_batch)
    replay = make_fx(lambda batch: traced.step(batch))(first_batch)  # tracing also runs the step
    for batch in other_batches:
        torch.testing.assert_close(torch.no_grad()(replay)(batch), eager.step(batch))
    torch.testing.assert_close(traced.parameters.flat, eager.parameters.flat)


def test_population_size_decreases_with_less_memory_or_a_larger_model():
    grid = DOMAINS["grid"]
    default_config = BGWMConfig()
    large_config = BGWMConfig(latent_size=256, trajectories=8000)
    default_80_gb, default_8_gb, large_80_gb, large_8_gb = (
        compute_max_population_size(config, grid, "cuda", free_bytes)
        for config in (default_config, large_config)
        for free_bytes in (80e9, 8e9)
    )
    assert 2048 == default_80_gb > default_8_gb > large_80_gb > large_8_gb > 1
    assert compute_max_population_size(large_config, grid, "cuda", 1000) == 1
