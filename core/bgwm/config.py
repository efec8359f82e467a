"""The configuration of one BGWM training. This module does not import torch."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from core.bgwm.domains import DOMAINS
from core.bgwm.methods import METHODS, Method
from core.bgwm.trajectories import MAX_COLUMNS, MAX_TRANSITIONS

# The maximum population size at the default batch size. Larger populations are barely faster on a
# CPU. GPU memory may impose a lower limit.
MEMBERS_AT_ONCE = {"cpu": 48, "cuda": 2048}

# Every other loss term is weighted by the float field NAME_weight.
PAPER_WEIGHTS = {"bisimulation": "alpha", "kl": "beta"}
UNWEIGHTED_TERMS = "reconstruction", "spread"
SCORING_FIELDS = frozenset({"prune", "transfer_to"})  # these do not affect training

# These metrics require the true state.
STATE_METRIC_NAMES = (
    "selectivity",
    "r2_relevant",
    "r2_irrelevant",
    "r2_relevant_in_sample",
    "r2_irrelevant_in_sample",
    "abstraction_ratio",
    "relevant_sensitivity",
    "irrelevant_sensitivity",
)
LATENT_METRIC_NAMES = ("estimated_selectivity", "effective_rank", "prediction_error")
TRANSFER_METRIC_NAMES = (
    "transfer_initial_error",
    "transfer_final_error",
    "transfer_ratio",
    "transfer_normalised_error",
    "transfer_r2",
)


class BGWMConfig(BaseModel):
    """BGWM's hyperparameters. The defaults are the paper's unless `method` overrides them."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # A user's loss terms by name. Each has a field NAME_weight.
    custom_losses: ClassVar[Mapping[str, Callable[..., Any]]] = {}

    domain: str = Field("grid", description="built in, a Gymnasium id, or an .npz file")
    distractors: int = Field(
        0, ge=0, le=MAX_COLUMNS, description="noise columns added to custom data"
    )
    method: Literal[*METHODS] = Field("bgwm", description="model and loss")  # type: ignore[valid-type]
    alpha: float = Field(1.0, ge=0, description="weight of the bisimulation loss")
    beta: float = Field(0.01, ge=0, description="weight of the KL term")
    reward_weight: float = Field(0.5, ge=0, description="weight of the reward loss")
    forward_weight: float = Field(1.0, ge=0, description="weight of the next latent's loss")
    inverse_weight: float = Field(0.0, ge=0, description="weight of the inferred action's loss")
    inverse_steps: int = Field(1, ge=1, le=1000, description="maximum inverse model step gap")
    gamma: float = Field(0.99, ge=0, le=1, description="discount in the bisimulation target")
    temperature: float = Field(0.1, gt=0, description="beta of the smooth L1 loss")
    target_reward: Literal["observed", "predicted"] = Field(
        "observed", description="rewards in the bisimulation target"
    )
    bisimulation_target: Literal["sampled", "distributional"] = Field(
        "sampled", description="next latents in the target: observed, or from the dynamics model"
    )
    encoder: Literal["mlp", "linear"] = Field("mlp", description="network before the bottleneck")
    whiten: bool = Field(False, description="decorrelate the observations")
    standardise_reward: bool = Field(False, description="give the rewards mean 0 and variance 1")
    prune: bool = Field(False, description="drop latent directions with an SNR below 1")
    latent_size: int = Field(8, ge=1, le=256, description="dimensions of the abstract state")
    learning_rate: float = Field(5e-4, gt=0, description="AdamW's initial learning rate")
    weight_decay: float = Field(1e-5, ge=0, description="AdamW's decoupled decay")
    max_grad_norm: float = Field(1.0, gt=0, description="gradient clipping norm")
    epochs: int = Field(40, ge=1, le=10_000, description="passes over the transitions")
    batch_size: int = Field(256, ge=2, le=8192, description="transitions per step")
    trajectories: int = Field(80, ge=2, description="training trajectories per seed")
    trajectory_length: int = Field(30, ge=1, le=1000, description="transitions per trajectory")
    transfer_to: Literal["none", *DOMAINS] = Field(  # type: ignore[valid-type]
        "none", description="domain in which the frozen encoder is evaluated"
    )

    @model_validator(mode="before")
    @classmethod
    def _add_method_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        domain_defaults = {"standardise_reward": values.get("domain", "grid") not in DOMAINS}
        method = METHODS.get(values.get("method", ""), Method())
        return {**domain_defaults, **method.defaults, **values}

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.trajectories * self.trajectory_length > MAX_TRANSITIONS:
            raise ValueError(f"trajectories × trajectory_length is limited to {MAX_TRANSITIONS:,}")
        if self.distractors and self.domain in DOMAINS:
            raise ValueError(f"the {self.domain} domain has distractors of its own")
        if self.transfer_to != "none" and self.domain not in DOMAINS:
            raise ValueError(f"transfer_to needs one of the domains {', '.join(DOMAINS)}")
        return self

    @classmethod
    def list_batchable_fields(cls) -> list[str]:
        """Return the fields that may differ between the members of one population."""
        float_fields = [
            name for name, field in cls.model_fields.items() if field.annotation is float
        ]
        return [*float_fields, "latent_size"]

    @property
    def metric_names(self) -> tuple[str, ...]:
        state_metrics = STATE_METRIC_NAMES if self.domain in DOMAINS or self.distractors else ()
        transfer_metrics = TRANSFER_METRIC_NAMES if self.transfer_to != "none" else ()
        return *state_metrics, *LATENT_METRIC_NAMES, *transfer_metrics

    @property
    def method_spec(self) -> Method:
        return METHODS[self.method]

    @property
    def uses_bisimulation(self) -> bool:
        return self.method_spec.bisimulation and self.alpha > 0

    @property
    def uses_distributions(self) -> bool:
        return self.uses_bisimulation and self.bisimulation_target == "distributional"

    @property
    def uses_inverse(self) -> bool:
        return self.inverse_weight > 0

    def get_batching_key(self) -> tuple[Any, ...]:
        """Return a key that is equal for configurations that can train in one population."""
        ignored_fields = SCORING_FIELDS.union(self.list_batchable_fields())
        shared_values = (value for name, value in self if name not in ignored_fields)
        # A custom loss could depend on the zero padding, so its latent sizes must be equal.
        fixed_latent_size = self.latent_size if self.custom_losses else None
        return self.uses_bisimulation, self.uses_inverse, fixed_latent_size, *shared_values


Member = tuple[BGWMConfig, int]  # a configuration and a seed
