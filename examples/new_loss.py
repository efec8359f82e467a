"""Add a loss to BGWM that decorrelates the latent dimensions, and search for its weight."""

from ray import tune

from sweeps import Sweep
from trainables import BGWM


def compute_decorrelation_loss(step):
    latent = step.next_latent  # [transition, latent]
    z_scores = (latent - latent.mean(0)) / (latent.std(0) + 1e-6)
    return (z_scores.T @ z_scores / len(z_scores)).triu(1).square().mean()


Sweep(
    name="decorrelation",
    trainable=BGWM(decorrelation=compute_decorrelation_loss),
    space={"decorrelation_weight": tune.loguniform(1e-3, 1e3)},
    trials=16,
).main()
