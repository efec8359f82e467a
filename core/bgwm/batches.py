"""Shuffled minibatches and sampling noise for each epoch."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from core.bgwm.config import BGWMConfig, Member
from core.bgwm.dataset import Dataset
from core.bgwm.randomness import Stream, create_torch_generator


class FutureStep(NamedTuple):
    """A later step of the same trajectory, for the inverse model."""

    observation: Tensor  # [member, observation, batch]
    gap: Tensor  # [member, 1, batch], the step distance divided by `inverse_steps`
    noise: Tensor  # [member, latent, batch]


class Batch(NamedTuple):
    observation: Tensor  # [member, observation, batch]
    next_observation: Tensor  # [member, observation, batch]
    action: Tensor  # [member, action, batch]
    reward: Tensor  # [member, 1, batch]
    noise: Tensor  # [member, latent, batch], standard normal, and 0 in any padding
    future: FutureStep | None


def build_transition_columns(config: BGWMConfig, data: Dataset) -> list[Tensor]:
    """Return observations, next observations, actions and rewards, each as [transition, width]."""
    training = data.training
    observations = training.observations
    rewards = training.rewards[:, None]
    if config.whiten:
        matrix, offset = data.whitening
        observations = observations @ matrix + offset
    if config.standardise_reward:
        rewards = (rewards - rewards.mean()) / (rewards.std() if np.ptp(rewards) else 1)
    frames = training.start_frames
    columns = observations[frames], observations[frames + 1], training.actions, rewards
    return [torch.tensor(column, dtype=torch.float32) for column in columns]


class BatchLoader:
    """Iterates over one shuffled epoch. Members with the same seed share data and noise."""

    def __init__(
        self, members: Sequence[Member], datasets: Mapping[int, Dataset], device: torch.device
    ) -> None:
        self._config = config = members[0][0]
        self._device = device
        seeds = sorted({seed for _, seed in members})
        self._seed_index_by_member = torch.tensor(
            [seeds.index(seed) for _, seed in members], device=device
        )
        self._order_generators = [
            create_torch_generator(seed, Stream.BATCH_ORDER) for seed in seeds
        ]
        self._gap_generators = [create_torch_generator(seed, Stream.GAPS) for seed in seeds]
        remaining_steps = np.stack([datasets[seed].training.remaining_steps for seed in seeds])
        self._transition_count = transition_count = remaining_steps.shape[1]
        self._remaining_steps = torch.from_numpy(remaining_steps.ravel()).to(device)
        self._noise = _NoiseSampler(members, transition_count, Stream.LATENT_NOISE, device)
        self._future_noise = _NoiseSampler(members, transition_count, Stream.LATER_NOISE, device)
        columns_by_seed = [build_transition_columns(config, datasets[seed]) for seed in seeds]
        self._tables = [
            torch.cat(column).to(device) for column in zip(*columns_by_seed, strict=True)
        ]

    def __iter__(self) -> Iterator[Batch]:
        transition_count = self._transition_count
        orders = torch.stack(
            [
                torch.randperm(transition_count, generator=generator)
                + seed_index * transition_count
                for seed_index, generator in enumerate(self._order_generators)
            ]
        ).to(self._device, non_blocking=True)  # [seed, transition]
        future_steps = self._sample_future_steps(orders) if self._config.uses_inverse else iter(())
        batch_orders = orders.split(self._config.batch_size, -1)
        for order, noise in zip(batch_orders, self._noise, strict=True):
            rows = order.index_select(0, self._seed_index_by_member)
            # Each column is gathered separately, so that it is dense and matmul does not copy it.
            columns = [torch.embedding(table, rows).mT for table in self._tables]
            yield Batch._make([*columns, noise, next(future_steps, None)])

    def _sample_future_steps(self, orders: Tensor) -> Iterator[FutureStep]:
        config = self._config
        gaps = torch.stack(
            [
                torch.randint(config.inverse_steps, (self._transition_count,), generator=generator)
                for generator in self._gap_generators
            ]
        ).to(self._device, non_blocking=True)
        # Do not cross the end of the trajectory.
        gaps = torch.minimum(gaps, self._remaining_steps[orders])
        batches = torch.stack([orders + gaps, gaps]).split(config.batch_size, -1)
        for rows_and_gaps, noise in zip(batches, self._future_noise, strict=True):
            rows, gap = rows_and_gaps.index_select(1, self._seed_index_by_member)
            observations = torch.embedding(self._tables[1], rows).mT
            yield FutureStep(observations, gap[:, None] / config.inverse_steps, noise)


class _NoiseSampler:
    """Iterates over one epoch's [member, latent, batch] standard normal noise.

    A member's noise depends only on its seed and latent size, not on the other members.
    """

    def __init__(
        self, members: Sequence[Member], transition_count: int, stream: Stream, device: torch.device
    ) -> None:
        self._config = members[0][0]
        self._transition_count = transition_count
        self._device = device
        keys = [(config.latent_size, seed) for config, seed in members]
        unique_keys = sorted(set(keys))
        self._generators = [
            (latent_size, create_torch_generator(seed, stream)) for latent_size, seed in unique_keys
        ]
        self._noise_index_by_member = torch.tensor(
            list(map(unique_keys.index, keys)), device=device
        )

    def __iter__(self) -> Iterator[Tensor]:
        max_latent_size, _ = self._generators[-1]
        noise = torch.zeros(len(self._generators), max_latent_size, self._transition_count)
        for noise_row, (latent_size, generator) in zip(noise, self._generators, strict=True):
            noise_row[:latent_size].normal_(generator=generator)
        for batch in noise.to(self._device, non_blocking=True).split(self._config.batch_size, -1):
            yield batch.index_select(0, self._noise_index_by_member)
