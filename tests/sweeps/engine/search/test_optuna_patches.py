import pytest
from optuna.samplers import GPSampler

from sweeps.engine.search.optuna_patches import GP_ACQUISITION_SETTINGS
from sweeps.engine.search.samplers import ClippedGPSampler


@pytest.mark.parametrize("name", GP_ACQUISITION_SETTINGS)
def test_patched_attribute_exists_in_optuna_and_is_overridden(name):
    assert name in vars(GPSampler())
    assert getattr(ClippedGPSampler(seed=0), name) == GP_ACQUISITION_SETTINGS[name]
