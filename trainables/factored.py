"""The trainer for the factored representation methods. torch is imported on first use."""

from __future__ import annotations  # inspect.signature fails on lazy imports otherwise

import copy
from collections.abc import Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any, Self, get_args

from core.factored.config import (
    MASK_METRIC_NAMES,
    METRIC_NAMES,
    TRANSFER_METRIC_NAMES,
    FactoredConfig,
    Method,
)
from core.gridworld.tasks import AIMS, TASKS
from trainables.environment_ids import compute_spec_digest, resolve_environment_id
from trainables.errors import BadInput
from trainables.names import format_suggestions, normalize_name
from trainables.protocol import Config, LongTrainer, Member, Outcome, Run
from trainables.results import to_outcome
from trainables.torch_settings import reset_torch_defaults, torch_has_cuda
from trainables.validation import validate_settings

if TYPE_CHECKING:
    from core.factored.representations import Representation
    from core.factored.train import Training

# The minimum environment steps before pruning. On the smallest grids, even a slow seed has begun to
# succeed by then.
SMALL_GRID_GRACE_STEPS = 200_000
GRACE_STEPS = 2_000_000


def _get_success_metric_names(goals: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"transfer_success_{goal}" for goal in goals)


def _is_named_in_losses(representation: type[Representation] | None, loss_name: str) -> bool:
    """Detect a loss that the first minibatch lacks, such as one with a warm-up, by its literal."""
    codes = [
        vars(base)["losses"].__code__
        for base in (representation.__mro__ if representation else ())
        if hasattr(vars(base).get("losses"), "__code__")
    ]
    return any(loss_name in code.co_consts for code in codes)


class Factored(LongTrainer):
    """PPO on a grid world, with a learned factored representation.

    Args:
        config: The config class. To add methods, pass a subclass whose `method` Literal lists them.
        **methods: The `Representation` subclass of each added method, by name.

    Raises:
        BadInput: If a method is in only one of `methods` and the Literal.
    """

    name = "factored"
    preloaded_modules = ("core.factored.train",)
    metrics: Sequence[str] | None = (
        *METRIC_NAMES,
        *MASK_METRIC_NAMES,
        *TRANSFER_METRIC_NAMES,
        *_get_success_metric_names(AIMS["BlockedDoorKey"][:-1]),
    )
    trainings_per_gpu = 8

    def __init__(
        self, config: type[FactoredConfig] = FactoredConfig, **methods: type[Representation]
    ) -> None:
        declared_methods = set(get_args(config.model_fields["method"].annotation))
        base_methods = {name.partition("_no_")[0] for name in declared_methods - methods.keys()}
        if unmatched_methods := (methods.keys() - declared_methods) | (
            base_methods - {*methods, *get_args(Method)}
        ):
            raise BadInput(
                f"The method {unmatched_methods.pop()!r} needs both a representation of that name, "
                "and an entry in the Literal of the config's `method`."
            )
        self._config_class = config
        self._methods = methods
        self.defaults = config().model_dump()
        self.fields = tuple(config.model_fields)
        self._specs: dict[str, Any] = {}  # of the environments that are not built in
        self._uses_impala = False
        if methods:
            self.metrics = None  # custom methods may report additional metrics

    def resolve(self, settings: Mapping[str, Any]) -> Config:
        environment_ids = {
            name: resolve_environment_id(str(value), TASKS, "environment", "Give a registered id.")
            for name, value in settings.items()
            if normalize_name(name) in ("env", "blockedenv")
        }
        return validate_settings(self._config_class, {**settings, **environment_ids})

    def prepared(self, configs: Sequence[Config]) -> Self:
        trainer = copy.copy(self)
        trainer._uses_impala = any(config["encoder"] == "impala" for config in configs)
        if env_ids := {config["env"] for config in configs} - TASKS.keys():
            trainer._load_environments(env_ids)
        self._check_omitted_losses(configs)
        return trainer

    def _load_environments(self, env_ids: set[str]) -> None:
        import gymnasium

        from core.gridworld.farama import describe

        try:
            with redirect_stdout(None):  # BabyAI prints the layouts that it rejects
                for env_id in env_ids:
                    describe(env_id)
        except ValueError as error:
            raise BadInput(str(error)) from None
        self._specs = {
            name: gymnasium.registry[name] for name in env_ids & gymnasium.registry.keys()
        }
        self.inputs = {name: compute_spec_digest(spec) for name, spec in self._specs.items()}

    def _check_omitted_losses(self, configs: Sequence[Config]) -> None:
        """Reject a custom METHOD_no_LOSS if METHOD has no such loss: it would equal METHOD."""
        # The baseline has the default method, which need not be in the space.
        methods = [config["method"] for config in configs] + [self.defaults["method"]]
        for method in dict.fromkeys(methods):
            base_method, separator, loss_name = method.partition("_no_")
            is_built_in = method in get_args(Method) and base_method not in self._methods
            if not separator or is_built_in or method in self._methods:
                continue
            from core.factored.loss_names import find_loss_names
            from core.factored.representations import REPRESENTATIONS

            loss_names: dict[str, None] = {}
            for config in configs:  # a loss may exist for some settings only
                base_config = self._config_class(**config).model_copy(
                    update={"method": base_method}
                )
                try:
                    with redirect_stdout(None):
                        names = find_loss_names(base_config, REPRESENTATIONS | self._methods)
                except Exception:  # the trial reports this error, with its traceback
                    break
                loss_names |= dict.fromkeys(names)
                if loss_name in loss_names:
                    break
            else:
                if not _is_named_in_losses(self._methods.get(base_method), loss_name):
                    raise BadInput(
                        f"method={method} is refused: {base_method} has no loss {loss_name!r}. "
                        + format_suggestions(loss_name, loss_names)
                    )

    def metrics_of(self, config: Config) -> Sequence[str] | None:
        names: tuple[str, ...] = METRIC_NAMES
        if self._config_class(**config).whole_method == "maskedfd":
            names += MASK_METRIC_NAMES
        if config["protocol"] != "none":
            names += TRANSFER_METRIC_NAMES
        if config["protocol"] == "top_down":
            subgoals = TASKS[config["blocked_env"]].subgoals
            if len(subgoals) > 1:
                names += _get_success_metric_names(task.aim for task in subgoals)
        return None if self.metrics is None else names

    def objective(self, configs: Sequence[Config]) -> str:
        return "solved_mig"

    def can_use_gpu(self) -> bool:
        """Only the IMPALA encoder is faster on a GPU. The small one is bound by GPU latency."""
        return self._uses_impala and torch_has_cuda()

    def grace(self, config: Config) -> float:
        task = TASKS.get(config["env"])
        has_curriculum = config["curriculum"] and task and task.subgoals
        if has_curriculum or self._config_class(**config).uses_blocked_env:
            return 1  # the evaluated task may start late in the training
        is_small_grid = task and task.family == "DoorKey" and task.width <= 6
        grace_steps = SMALL_GRID_GRACE_STEPS if is_small_grid else GRACE_STEPS
        return max(0.5, grace_steps / int(config["steps"]))

    def start(self, member: Member, device: str, checkpoint: bytes | None = None) -> Run:
        import gymnasium

        from core.factored.representations import REPRESENTATIONS
        from core.factored.train import Training

        reset_torch_defaults()
        gymnasium.registry.update(self._specs)
        config = self._config_class(**member.config)
        training = Training(config, member.seed, device, REPRESENTATIONS | self._methods)
        if checkpoint:
            training.restore(checkpoint)
        return _FactoredRun(training)


class _FactoredRun(Run):
    def __init__(self, training: Training) -> None:
        self._training = training

    def advance(self, share: float) -> None:
        self._training.advance(share)

    def checkpoint(self) -> bytes:
        return self._training.checkpoint()

    def outcome(self) -> Outcome:
        return to_outcome(self._training.result())
