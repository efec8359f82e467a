import numpy as np
import torch
from sklearn.metrics import f1_score

from core.factored.config import FactoredConfig
from core.factored.optimiser import ClippedAdam
from core.factored.representations import Batch
from core.factored.representations.maskedfd import MaskedFD
from core.factored.scene import Scene
from core.factored.train import Training
from core.gridworld.tasks import TASKS

PARENTS = torch.eye(5)  # [factor, parent]
PARENTS[[1, 2, 3, 3, 4], [0, 1, 0, 2, 1]] = 1


def fitted(seed):
    """On a system of five factors, whose latents are given."""
    torch.manual_seed(seed)
    config = FactoredConfig(latent_size=5, factor_size=2, mask_sparsity=2e-4)
    model = MaskedFD(config, Scene(TASKS[config.env]))
    turns = torch.linalg.qr(torch.randn(5, 5, 2, 2)).Q * PARENTS[:, :, None, None]
    pushes, rng = torch.randn(7, 10) / 2, np.random.default_rng(seed)
    own = [value for name, value in model.named_parameters() if not name.startswith("encoder")]
    optimiser = ClippedAdam(own, config.learning_rate, config.max_grad_norm)
    for _ in range(4000):
        before, actions = torch.randn(256, 10), torch.randint(7, (256,))
        after = torch.einsum("fpij,npj->nfi", turns, before.view(256, 5, 2).tanh()).flatten(1)
        after += pushes[actions] + 0.2 * torch.randn(256, 10)
        losses = model.losses(Batch(before, None, [], before, actions, after, rng))
        optimiser.step(sum(weight * value for weight, value in losses.values()))
    return model


def test_it_recovers_a_known_parent_graph():
    """On average over four systems. A factor's own gate is held open, so it does not count."""
    others = torch.eye(5) == 0
    masks = [fitted(seed).mask()[others] > 0.5 for seed in range(4)]
    assert np.mean([f1_score(PARENTS[others] > 0, mask) for mask in masks]) >= 0.9


def test_a_closed_gate_carries_nothing():
    config = FactoredConfig(latent_size=5, factor_size=2)
    model = MaskedFD(config, Scene(TASKS[config.env]))
    actions, gates = torch.tensor([3]), PARENTS[:, :, None]
    jacobian = torch.func.jacrev(lambda before: model.predict(before, actions, gates))
    reach = jacobian(torch.randn(1, 10)).view(5, 2, 5, 2).abs().sum((1, 3))
    assert torch.equal(reach > 0, PARENTS > 0)


def test_more_sparsity_gives_a_thinner_mask():
    densities = []
    for sparsity in 0, 1e-3, 1e-1:
        training = Training(
            FactoredConfig(method="maskedfd", mask_sparsity=sparsity, steps=20_000), 0
        )
        training.advance(1)
        densities.append(training.result().metrics["mask_density"])
    assert densities[0] > densities[1] + 0.02 > densities[2] + 0.04
