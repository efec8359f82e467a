"""The trainer protocol: the only interface between the sweep engine and a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

Config = dict[str, Any]

# A long training pauses after each segment, for a checkpoint and a pruning decision.
SEGMENT_COUNT = 10


class Member(NamedTuple):
    """One training: a full config and a seed."""

    config: Config
    seed: int


@dataclass
class Outcome:
    """The result of training one member. Values may be NumPy or torch types, and are copied.

    Attributes:
        metrics: Final values by name. Entries that are not scalar numbers are dropped.
        curves: Learning curves by name, each a list of values or a dict from step to value.
        weights: Arrays or tensors by name, which `load_weights` returns after the sweep.
        details: Arrays by name, for figures.
        error: The traceback if the training failed, otherwise None.

    Raises:
        TypeError: If an entry of `weights` or `details` converts to an array of objects.
    """

    metrics: dict[str, Any] = field(default_factory=dict)
    curves: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    error: str | None = None

    def __post_init__(self) -> None:
        """Convert to floats and NumPy arrays, so that the driver needs no trainer library."""
        self.metrics = extract_numbers(self.metrics)
        self.curves = {
            str(name): {int(step): float(value) for step, value in _iterate_curve(curve)}
            for name, curve in self.curves.items()
            if len(curve)
        }
        self.weights = {name: _to_array(name, value) for name, value in self.weights.items()}
        self.details = {name: _to_array(name, value) for name, value in self.details.items()}


def extract_numbers(report: Mapping[str, Any]) -> dict[str, float]:
    """Return the entries of `report` that are scalar numbers, as floats."""
    numbers = {}
    for name, value in report.items():
        if not isinstance(value, str | bytes):
            with suppress(TypeError, ValueError, RuntimeError):
                numbers[str(name)] = float(value)
    return numbers


def _iterate_curve(curve: Any) -> Iterable[tuple[int, Any]]:
    return curve.items() if isinstance(curve, Mapping) else enumerate(curve)


def _to_array(name: str, value: Any) -> Any:
    if str(getattr(value, "dtype", "")) == "torch.bfloat16":  # NumPy has no bfloat16
        value = value.float()
    array = np.array(value.numpy(force=True) if hasattr(value, "detach") else value)
    if array.dtype == object:
        raise TypeError(f"{name} is not a numeric array, so it cannot be stored.")
    return array


class Trainer(ABC):
    """The base class of a trainable that trains several members in one call.

    A subclass must implement `train`. Each call of `train` runs in a separate process on a worker.
    The driver calls the other methods.

    Attributes:
        name: The trainable's name in the store and the report. It defaults to the class name.
        defaults: The default value of each config field.
        fields: The valid field names, or None to accept any name.
        metrics: All metric names that a training can report, or None if they are not known in
            advance.
        inputs: A digest of each file or data set that is trained on. A sweep does not resume if a
            digest has changed.
        trainings_per_gpu: The number of concurrent calls of `train` that may share one GPU.
        preloaded_modules: Modules that are imported once per worker, not in each call of `train`.
    """

    name: str
    defaults: Config = {}  # noqa: RUF012  (never mutated)
    fields: Sequence[str] | None = None
    metrics: Sequence[str] | None = None
    inputs: Mapping[str, str] = {}
    trainings_per_gpu = 1
    preloaded_modules: Sequence[str] = ()

    def __init_subclass__(cls) -> None:
        if getattr(cls, "name", "LongTrainer") == "LongTrainer":
            cls.name = cls.__name__

    def resolve(self, settings: Mapping[str, Any]) -> Config:
        """Validate a trial's settings and complete them with defaults.

        It is called for each trial, and must accept the values that it returns as input.

        Args:
            settings: The fixed and the sampled values, by field name.

        Returns:
            The full config that `train` receives.

        Raises:
            BadInput: If a field or a value is invalid.
        """
        return {**self.defaults, **settings}

    def prepared(self, configs: Sequence[Config]) -> Self:
        """Return the trainer to send to the workers, with any data that they need loaded.

        Args:
            configs: Resolved configs that cover each listed value of each field, and both ends of
                each range.

        Returns:
            This trainer or a copy of it. It must be picklable.

        Raises:
            BadInput: If one of `configs` cannot be trained.
        """
        return self

    def metrics_of(self, config: Config) -> Sequence[str] | None:
        """Return the metric names that one config reports.

        Args:
            config: A resolved config.

        Returns:
            The names, or None if they are not known in advance. The default is `self.metrics`.
        """
        return self.metrics

    def objective(self, configs: Sequence[Config]) -> str | None:
        """Return the metric to maximize if the sweep specifies no objective.

        Args:
            configs: Resolved configs that cover the search space, as in `prepared`.

        Returns:
            A metric name, or None (the default) to require an explicit objective.
        """
        return None

    def defaults_label(self, config: Config) -> str:
        """Return the report's name for the baseline configuration.

        Args:
            config: The resolved config that the sweep varies.

        Returns:
            A noun phrase. The default is "the defaults".
        """
        return "the defaults"

    def can_use_gpu(self) -> bool:
        """Return whether to train on a GPU if there is one and the sweep does not set `gpus`."""
        return False

    def members_at_once(self, device: str) -> int:
        """Return the maximum number of members in one call of `train`.

        Args:
            device: "cpu" or "cuda".

        Returns:
            The population size at which `train` reaches its full throughput. The default is 1.
        """
        return 1

    @abstractmethod
    def train(self, members: Sequence[Member], device: str) -> list[Outcome]:
        """Train the members. If it raises for several trials, each is retried alone.

        Args:
            members: Pairs of a config and a seed. Any field may differ between them.
            device: "cpu" or "cuda".

        Returns:
            One outcome per member, in order. It must not depend on the other members.
        """


class Checkpoint(NamedTuple):
    """The saved state of a long trial."""

    segment: int  # the number of completed segments
    seeds: dict[int, bytes]  # the result of `Run.checkpoint`, by seed


class Run(ABC):
    """One member's training in progress, as returned by `LongTrainer.start`."""

    @abstractmethod
    def advance(self, share: float) -> None:
        """Train until the fraction `share` of the training is complete.

        Args:
            share: The cumulative progress to reach, from 0 to 1. If the training has already
                reached it, the call must do nothing.
        """

    @abstractmethod
    def checkpoint(self) -> bytes:
        """Serialize the training state.

        Returns:
            The bytes from which `LongTrainer.start` resumes, or b"" to restart from the beginning.
        """

    @abstractmethod
    def outcome(self) -> Outcome:
        """Evaluate the current state, without affecting later training.

        Returns:
            The outcome so far. The pruner reads the metrics of intermediate outcomes.
        """

    def has_ended(self) -> bool:
        """Return whether the training stopped early and is complete, so that it is not pruned."""
        return False

    def close(self) -> None:  # noqa: B027
        """Release resources. It is called when the run is no longer needed, even if unfinished."""


class LongTrainer(Trainer):
    """A trainer whose trainings are checkpointed and can be pruned.

    A subclass must implement `start`. Each run has a separate process on a worker.

    Attributes:
        resumes: Whether `start` can resume from a checkpoint.
        learns_suddenly: Whether the score can jump after a long plateau. If so, a trial that shows
            any improvement is not pruned.
    """

    resumes = True
    learns_suddenly = True

    @abstractmethod
    def start(self, member: Member, device: str, checkpoint: bytes | None = None) -> Run:
        """Create a run, without training it yet.

        If it raises an error for a checkpoint, the training restarts without the checkpoint.

        Args:
            member: The config and the seed.
            device: "cpu" or "cuda".
            checkpoint: A result of `Run.checkpoint` to resume from, or None for a new training.

        Returns:
            The run.
        """

    def grace(self, config: Config) -> float:
        """Return the grace period, during which a trial is never pruned.

        Args:
            config: A resolved config.

        Returns:
            A fraction of the training. The default is 0.5, and 1 or more disables pruning.
        """
        return 0.5

    def train(self, members: Sequence[Member], device: str) -> list[Outcome]:
        """Train each member to completion, in sequence. See `Trainer.train`."""
        outcomes = []
        for member in members:
            run = self.start(member, device)
            run.advance(1)
            outcomes.append(run.outcome())
            run.close()
        return outcomes
