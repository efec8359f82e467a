import numpy as np
import pytest
import torch

from core.factored.layers import Dense
from core.factored.places import dense_over_places


@pytest.mark.parametrize("kinds", [1, 5, 50])
def test_sharing_places_changes_no_output_or_gradient(kinds):
    frames = np.random.default_rng(0).integers(kinds, size=(30, 120))
    windows, layer = torch.randn(50, 4, requires_grad=True), Dense(120 * 4, 6)
    ours, plain = dense_over_places(layer, windows, frames), layer(windows[frames].flatten(1))
    leaves = windows, *layer.parameters()
    found = [(it, *torch.autograd.grad(it.square().mean(), leaves)) for it in (ours, plain)]
    torch.testing.assert_close(*found)
