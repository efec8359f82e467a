"""Trains and evaluates any mix of BGWM configurations and seeds."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from core.bgwm.config import MEMBERS_AT_ONCE, BGWMConfig, Member
from core.bgwm.domains import DOMAINS
from core.bgwm.metrics import Evaluator
from core.bgwm.population import Population
from core.bgwm.trained import finalize_model
from core.bgwm.trajectories import DataSource
from core.bgwm.transfer import evaluate_transfer
from core.result import TrainingResult

CPU_MEMORY_BYTES = 3e9  # the memory budget of one population


def train(
    members: Sequence[Member],
    device: torch.device | str = "cpu",
    custom_domains: Mapping[str, DataSource] | None = None,
) -> list[TrainingResult]:
    """Train the members in as few populations as their settings and the memory allow.

    Args:
        members: Pairs of a configuration and a seed.
        device: The torch device to train on.
        custom_domains: The data source of each `domain` value that is not built in.

    Returns:
        One result per member, in order. A result does not depend on the other members.
    """
    device = torch.device(device)
    sources = {**DOMAINS, **(custom_domains or {})}
    results: dict[int, TrainingResult] = {}
    for indices in _group_by_batching_key(members):
        largest_config, _ = members[indices[-1]]
        source = sources[largest_config.domain]
        max_population_size = compute_max_population_size(
            largest_config, source, device.type, _get_free_bytes(device)
        )
        for group in np.array_split(indices, math.ceil(len(indices) / max_population_size)):
            group_results = _train_population([members[index] for index in group], source, device)
            results.update(zip(group.tolist(), group_results, strict=True))
    return [results[index] for index in range(len(members))]


def compute_max_population_size(
    config: BGWMConfig, source: DataSource, device: str, free_bytes: float
) -> int:
    optimal_size = MEMBERS_AT_ONCE[device] * BGWMConfig().batch_size // config.batch_size
    # Upper estimates in floats: a step's activations and pairwise distances, which each CUDA graph
    # holds, and an epoch's data and noise.
    observation_size = source.observation_size + config.distractors
    latent_size = config.latent_size
    step_floats = config.batch_size * (
        3900 + 3 * observation_size + 30 * latent_size + 4 * min(config.batch_size, 256)
    )
    transition_count = source.count_training_transitions(
        config.trajectories, config.trajectory_length
    )
    epoch_floats = transition_count * (16 + 2 * observation_size + 2 * latent_size)
    return max(1, int(min(optimal_size, 0.8 * free_bytes / (4 * (3 * step_floats + epoch_floats)))))


def _get_free_bytes(device: torch.device) -> float:
    if device.type != "cuda":
        return CPU_MEMORY_BYTES
    torch.cuda.empty_cache()
    return float(torch.cuda.mem_get_info()[0])


def _group_by_batching_key(members: Sequence[Member]) -> Iterable[list[int]]:
    groups: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    # Members with equal latent sizes need no padding, and those with equal seeds share data.
    sort_keys = [(config.latent_size, seed) for config, seed in members]
    for index in sorted(range(len(members)), key=sort_keys.__getitem__):
        groups[members[index][0].get_batching_key()].append(index)
    return groups.values()


def _train_population(
    members: Sequence[Member], source: DataSource, device: torch.device
) -> Iterator[TrainingResult]:
    shared_config: BGWMConfig = members[0][0]
    population = Population(members, device, source)
    epoch_means: dict[str, list[Tensor]] = defaultdict(list)
    for epoch in range(shared_config.epochs if shared_config.method_spec.trains else 0):
        steps = list(population.train_epoch(epoch))
        for name in steps[0]:
            epoch_means[name].append(torch.stack([step[name] for step in steps]).mean(0))
    losses = {name: torch.stack(means, dim=1).tolist() for name, means in epoch_means.items()}

    datasets = population.datasets
    evaluators = {seed: Evaluator(datasets[seed], seed) for seed in datasets}
    for index, (config, seed) in enumerate(members):
        model = finalize_model(
            population.parameters.get_member_weights(index), config, datasets[seed]
        )
        result = evaluators[seed].compute_metrics(model.encode_observations, model.predict_next)
        for name, loss in losses.items():
            result.curves[f"loss/{name}"] = dict(enumerate(loss[index]))
        if config.transfer_to != "none":
            transfer_result = evaluate_transfer(config, seed, model.encode_observations)
            result.metrics.update(transfer_result.metrics)
            result.curves.update(transfer_result.curves)
        result.weights.update(model.weights)
        for name, array in datasets[seed].normalization.items():
            result.weights[name] = torch.from_numpy(array)
        yield result
