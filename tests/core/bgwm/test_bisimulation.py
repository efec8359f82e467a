import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from core.bgwm.bisimulation import compute_bisimulation_loss


def compute_reference_loss(latent, next_latent, reward):
    def compute_distances(points):
        return torch.cdist(points.mT, points.mT, compute_mode="donot_use_mm_for_euclid_dist")

    target = compute_distances(reward) + compute_distances(next_latent)
    pair_losses = torch.nn.functional.smooth_l1_loss(
        compute_distances(latent), target, reduction="none"
    )
    return pair_losses.mean((1, 2))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 200), st.integers(2, 9), st.sampled_from([0.3, 1, 30]))
def test_loss_and_gradient_match_the_definition(batch_size, latent_size, scale):
    generator = torch.Generator().manual_seed(batch_size)
    latent, next_latent, reward = (
        scale * torch.randn(2, rows, batch_size, generator=generator, dtype=torch.float64)
        for rows in (latent_size, latent_size, 1)
    )
    latent.requires_grad_()
    grad_output = torch.tensor([1.0, -3.0], dtype=torch.float64)
    actual, expected = (
        loss_function(latent, next_latent, reward)
        for loss_function in (compute_bisimulation_loss, compute_reference_loss)
    )
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual, latent, grad_output),
        torch.autograd.grad(expected, latent, grad_output),
    )


def test_a_collapsed_latent_has_zero_gradient():
    latent = torch.full((1, 4, 70), 3.0, requires_grad=True)
    reward = torch.linspace(0, 5, 70)[None, None]
    (gradient,) = torch.autograd.grad(
        compute_bisimulation_loss(latent, latent, reward).sum(), latent
    )
    assert not gradient.any()


def test_float32_gradient_is_accurate_for_close_one_dimensional_latents():
    generator = torch.Generator().manual_seed(0)
    latent, next_latent, reward = 30 * torch.randn(3, 8, 1, 256, generator=generator)
    latent.requires_grad_()
    actual, expected = (
        torch.autograd.grad(loss_function(latent, next_latent, reward).sum(), latent)[0]
        for loss_function in (compute_bisimulation_loss, compute_reference_loss)
    )
    assert (actual - expected).norm() < 0.01 * expected.norm()
