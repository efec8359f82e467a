"""Train many small models in one batched computation, with one row of weights per member."""

import torch
from ray import tune

from sweeps import Sweep
from trainables import Outcome, Trainer


def generate_data(seed):
    """Return noisy samples of one linear function: 60 for training and 1,000 for testing."""
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(1060, 50, generator=generator)
    return x, x.mean(1, keepdim=True) + 0.1 * torch.randn(1060, 1, generator=generator)


class Regression(Trainer):
    def members_at_once(self, device):
        return 96

    def train(self, members, device):
        x, y = map(torch.stack, zip(*(generate_data(seed) for _, seed in members), strict=True))
        learning_rate = torch.tensor([config["rate"] for config, _ in members])[:, None, None]
        weight_decay = torch.tensor([config["decay"] for config, _ in members])[:, None, None]
        weights = torch.zeros(len(members), 50, 1)
        for _ in range(200):
            gradients = x[:, :60].mT @ (x[:, :60] @ weights - y[:, :60]) / 60
            weights -= learning_rate * (gradients + weight_decay * weights)
        errors = (x[:, 60:] @ weights - y[:, 60:]).square().mean((1, 2))
        return [
            Outcome({"log_error": error.log()}, weights={"slopes": slopes})
            for error, slopes in zip(errors, weights, strict=True)
        ]


Sweep(
    name="regression",
    trainable=Regression(),
    space={"rate": tune.loguniform(1e-3, 0.3), "decay": tune.loguniform(1e-3, 1)},
    minimize="log_error",
).main()
