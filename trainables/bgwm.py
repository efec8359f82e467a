"""The trainer for BGWM. torch is imported on first use, so that commands start quickly."""

import copy
from collections.abc import Callable, Mapping, Sequence
from itertools import batched
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, create_model

from core.bgwm.config import (
    LATENT_METRIC_NAMES,
    MEMBERS_AT_ONCE,
    PAPER_WEIGHTS,
    STATE_METRIC_NAMES,
    TRANSFER_METRIC_NAMES,
    UNWEIGHTED_TERMS,
    BGWMConfig,
)
from core.bgwm.domains import DOMAINS, PAPER_DOMAINS
from core.bgwm.methods import PAPER_METHODS
from core.bgwm.offline_dataset import OfflineDataset
from core.bgwm.trajectories import MAX_OBSERVATION_VALUES, DataSource, InvalidDataError
from trainables.environment_ids import compute_spec_digest, resolve_environment_id
from trainables.errors import BadInput
from trainables.names import normalize_name
from trainables.protocol import Config, Member, Outcome, Trainer
from trainables.results import to_outcome
from trainables.torch_settings import reset_torch_defaults, torch_has_cuda
from trainables.validation import validate_settings

if TYPE_CHECKING:
    from core.bgwm.environment import GymnasiumSimulator

IN_MEMORY_DOMAIN = "arrays"  # the `domain` value of in-memory data
SIZE_FIELDS = "trajectories", "trajectory_length"
# Loss names that are reserved although they have no field NAME_weight.
RESERVED_LOSS_NAMES = "total", *PAPER_WEIGHTS, *UNWEIGHTED_TERMS


class BGWM(Trainer):
    """The bisimulation-grounded world model and its baselines.

    Args:
        data: Transitions to train on, as arrays named observations, actions, rewards and
            next_observations. Without it, the field `domain` selects the data.
        **losses: Custom loss terms by name. Each takes a `Step` and returns a scalar tensor, and
            adds a field NAME_weight with the default 1.

    Raises:
        BadInput: If `data` is invalid, or a loss is not callable or has a reserved name.
    """

    name = "bgwm"
    preloaded_modules = ("core.bgwm.train",)
    metrics: tuple[str, ...] = (*STATE_METRIC_NAMES, *LATENT_METRIC_NAMES, *TRANSFER_METRIC_NAMES)

    def __init__(self, data: Mapping[str, Any] | None = None, **losses: Callable[..., Any]) -> None:
        self._config_class = _create_config_class(losses) if losses else BGWMConfig
        self._sources: dict[str, DataSource] = {}
        if data is not None:
            if not isinstance(data, Mapping):
                raise BadInput("`data` takes a dict of arrays. Pass a file or an id as `domain`.")
            self._load_source(IN_MEMORY_DOMAIN, data)
        default_domain = IN_MEMORY_DOMAIN if self._sources else "grid"
        self.defaults = self._config_class(domain=default_domain).model_dump()
        self.fields = tuple(self._config_class.model_fields)

    def resolve(self, settings: Mapping[str, Any]) -> Config:
        normalized_settings = {
            "domain" if normalize_name(name) == "domain" else name: value
            for name, value in settings.items()
        }
        domain = self._resolve_domain(
            str(normalized_settings.get("domain", self.defaults["domain"]))
        )
        config = validate_settings(self._config_class, normalized_settings | {"domain": domain})
        if domain == IN_MEMORY_DOMAIN or domain.lower().endswith(".npz"):
            for name in SIZE_FIELDS:
                if config[name] != self.defaults[name]:
                    raise BadInput(f"{name} is refused: recorded transitions are all used.")
        return config

    def prepared(self, configs: Sequence[Config]) -> Self:
        custom_configs = [
            config for config in configs if config.get("domain", "grid") not in DOMAINS
        ]
        if not custom_configs:
            return self
        trainer = copy.copy(self)
        trainer._sources = dict(self._sources)
        for config in custom_configs:
            if config["domain"] not in trainer._sources:
                trainer._load_source(config["domain"])
            self._check_size(config, trainer._sources[config["domain"]])
        return trainer

    def metrics_of(self, config: Config) -> Sequence[str]:
        return self._config_class(**config).metric_names

    def objective(self, configs: Sequence[Config]) -> str:
        is_built_in = all(config.get("domain", "grid") in DOMAINS for config in configs)
        return "selectivity" if is_built_in else "estimated_selectivity"

    def defaults_label(self, config: Config) -> str:
        is_paper_method = config["method"] in PAPER_METHODS and self._config_class is BGWMConfig
        return "the paper's setting" if is_paper_method else "the defaults"

    def can_use_gpu(self) -> bool:
        return torch_has_cuda()

    def members_at_once(self, device: str) -> int:
        return MEMBERS_AT_ONCE[device]

    def train(self, members: Sequence[Member], device: str) -> list[Outcome]:
        from core.bgwm.train import train

        reset_torch_defaults()
        bgwm_members = [(self._config_class(**config), seed) for config, seed in members]
        results = train(bgwm_members, device, self._sources)
        return [to_outcome(result) for result in results]

    def _resolve_domain(self, raw_name: str) -> str:
        if IN_MEMORY_DOMAIN in self._sources:
            if raw_name != IN_MEMORY_DOMAIN:
                raise BadInput(f"domain={raw_name} is refused: BGWM was created with `data`.")
            return raw_name
        if raw_name.lower().endswith(".npz"):
            return str(Path(raw_name))
        hint = f"Give {', '.join(DOMAINS)}, a Gymnasium id or an .npz file."
        return resolve_environment_id(raw_name, DOMAINS, "domain", hint)

    def _load_source(self, domain: str, arrays: Mapping[str, Any] | None = None) -> None:
        source: OfflineDataset | GymnasiumSimulator
        try:
            if arrays is not None:
                source = OfflineDataset(arrays)
            elif domain.lower().endswith(".npz"):
                source = OfflineDataset.from_file(Path(domain).expanduser())
            else:
                from core.bgwm import environment

                source = environment.GymnasiumSimulator(domain)
        except InvalidDataError as error:
            raise BadInput(str(error)) from None
        self._sources[domain] = source
        digest = (
            source.digest
            if isinstance(source, OfflineDataset)
            else compute_spec_digest(source.spec)
        )
        self.inputs = {**self.inputs, domain: digest}

    def _check_size(self, config: Config, source: DataSource) -> None:
        column_count = source.observation_size + config["distractors"]
        if (
            source.count_training_transitions(*(config[name] for name in SIZE_FIELDS))
            * column_count
            > MAX_OBSERVATION_VALUES
        ):
            raise BadInput(
                f"The observations are limited to {MAX_OBSERVATION_VALUES:,} values in total."
            )


def _create_config_class(losses: Mapping[str, Callable[..., Any]]) -> type[BGWMConfig]:
    for name, loss in losses.items():
        if f"{name}_weight" in BGWMConfig.model_fields or name in RESERVED_LOSS_NAMES:
            raise BadInput(f"BGWM already has a loss named {name}.")
        if not callable(loss):
            raise BadInput(f"BGWM({name}=...) takes a loss function. Set fields in `space`.")
    weight_fields: dict[str, Any] = {f"{name}_weight": (float, Field(1.0, ge=0)) for name in losses}
    config_class = create_model("Config", __base__=BGWMConfig, **weight_fields)
    config_class.custom_losses = losses
    return config_class


class EveryDomain(BGWM):
    """Tunes one config for all the paper's domains, by their mean selectivity.

    Seeds are offset by SEED_OFFSET, so that the result can be evaluated on seeds 0, 1, 2...
    """

    SEED_OFFSET = 1_000_000

    name = "bgwm_on_every_domain"
    metrics = ("selectivity", *(f"selectivity_{domain}" for domain in PAPER_DOMAINS))

    def __init__(self) -> None:
        super().__init__()
        excluded_fields = "domain", "distractors", "transfer_to"
        self.fields = [name for name in self.defaults if name not in excluded_fields]

    def resolve(self, settings: Mapping[str, Any]) -> Config:
        config = super().resolve(settings)
        return {name: config[name] for name in self.fields or ()}

    def metrics_of(self, config: Config) -> Sequence[str]:
        return self.metrics

    def train(self, members: Sequence[Member], device: str) -> list[Outcome]:
        domain_members = [
            Member(config | {"domain": domain}, self.SEED_OFFSET + seed)
            for config, seed in members
            for domain in PAPER_DOMAINS
        ]
        scores = [
            outcome.metrics["selectivity"] for outcome in super().train(domain_members, device)
        ]
        return [
            Outcome(dict(zip(self.metrics, [fmean(row), *row], strict=True)))
            for row in batched(scores, len(PAPER_DOMAINS), strict=True)
        ]
