"""Trains configurations and seeds with the same batching key as one batched computation."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from core.bgwm.batches import Batch, BatchLoader
from core.bgwm.config import BGWMConfig, Member
from core.bgwm.cuda_graphs import CudaGraphRunner
from core.bgwm.dataset import build_dataset
from core.bgwm.losses import compute_loss_terms, compute_total_loss
from core.bgwm.model import WorldModel, initialize_weights
from core.bgwm.optimizer import PopulationAdamW, clip_rows_
from core.bgwm.parameters import PopulationParameters
from core.bgwm.trajectories import DataSource
from core.cpu import use_fast_matmul


class Population:
    """No operation mixes members, so a member cannot affect another, even if it becomes NaN."""

    def __init__(
        self, members: Sequence[Member], device: torch.device, source: DataSource | None = None
    ) -> None:
        configs = [config for config, _ in members]
        self._config: BGWMConfig = configs[0]
        batchable_fields = self._config.list_batchable_fields()
        if len({config.get_batching_key() for config in configs}) != 1:
            raise ValueError(f"Members may differ only in {', '.join(batchable_fields)}.")
        self._hyperparameters = {
            name: torch.tensor([getattr(config, name) for config in configs], device=device)
            for name in batchable_fields
        }
        seeds = {seed for _, seed in members}
        self.datasets = datasets = {
            seed: build_dataset(self._config, seed, source) for seed in seeds
        }
        self._batches = BatchLoader(members, datasets, device)

        unique_configs = {(config.latent_size, seed): config for config, seed in members}
        weights_by_key = {
            (latent_size, seed): initialize_weights(config, datasets[seed].sizes, seed)
            for (latent_size, seed), config in unique_configs.items()
        }
        weights = [weights_by_key[config.latent_size, seed] for config, seed in members]
        self.parameters = PopulationParameters(
            weights, [config.latent_size for config in configs], device
        )
        self._optimizer = PopulationAdamW(
            self.parameters.flat, self._hyperparameters["weight_decay"]
        )
        self._learning_rate = self._hyperparameters["learning_rate"].clone()
        # A custom loss may copy to the GPU or synchronize, which a CUDA graph cannot capture.
        use_cuda_graph = device.type == "cuda" and not self._config.custom_losses
        self._graph_runner = CudaGraphRunner() if use_cuda_graph else None

    def train_epoch(self, epoch: int) -> Iterator[dict[str, Tensor]]:
        """Train one epoch, yielding each step's losses as [member] tensors."""
        cosine_factor = (1 + math.cos(math.pi * epoch / self._config.epochs)) / 2
        torch.mul(self._hyperparameters["learning_rate"], cosine_factor, out=self._learning_rate)
        for batch in self._batches:
            with use_fast_matmul(self.parameters.flat.device):
                runner = self._graph_runner
                losses = runner(self.step, batch) if runner else self.step(batch)
            yield losses

    def step(self, batch: Batch) -> dict[str, Tensor]:
        model = WorldModel(self.parameters.leaves)
        terms = compute_loss_terms(model, batch, self._config, self._hyperparameters)
        total = compute_total_loss(terms, self._hyperparameters)
        gradients = self.parameters.compute_gradients(total)
        if self._config.method_spec.clips_gradients:
            clip_rows_(gradients, self._hyperparameters["max_grad_norm"])
        self._optimizer.step(gradients, self._learning_rate)
        return {name: value.detach() for name, value in {"total": total, **terms}.items()}
