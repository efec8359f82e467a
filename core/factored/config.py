"""The settings of one factored training. Importing them does not import torch."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from core.gridworld.tasks import TASKS, Task

MAX_ROLLOUT = 65_536
MAX_MINIBATCH = 4096
SOLVED = 0.9  # the success rate at which a task counts as solved

Method = Literal[
    "pixels",
    "expert",
    "supervised",
    "covik",
    "maskedfd",
    # METHOD_no_TERM leaves one term out of the method's loss.
    "covik_no_covariance",
    "covik_no_inverse",
    "covik_no_smoothness",
    "maskedfd_no_mask",
    "maskedfd_no_true",
    "maskedfd_no_false",
]
Protocol = Literal["none", "bottom_up", "top_down", "task", "scale", "state"]

METRIC_NAMES = (
    "solved_mig",
    "success_rate",
    "episode_return",
    "step_weighted_reward",
    "steps_to_90",
    "mean_training_return",
    "mig",
    "block_mig",
    "correlation_norm",
)
MASK_METRIC_NAMES = ("mask_density", "parents_per_factor")
TRANSFER_METRIC_NAMES = (
    "transfer_success_rate",
    "transfer_episode_return",
    "transfer_step_weighted_reward",
)


class FactoredConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    env: str = Field("MiniGrid-DoorKey-6x6-v0", description="any registered MiniGrid task")
    method: Method = Field("pixels", description="the representation")
    steps: int = Field(600_000, ge=1, le=10**9, description="environment steps")
    curriculum: bool = Field(False, description="learn the task's sub-goals first")
    protocol: Protocol = Field("none", description="the transfer to measure")
    blocked_env: str = Field(
        "latentsweep/BlockedDoorKey-6x6-v0", description="for bottom_up, top_down and task"
    )
    transfer_steps: int = Field(
        300_000, ge=1, le=10**9, description="for new heads on a frozen encoder"
    )

    encoder: Literal["small", "impala"] = Field("small", description="the image encoder")
    latent_size: int = Field(10, ge=1, le=64, description="factors in the latent")
    factor_size: int = Field(4, ge=1, le=16, description="dimensions of each")
    encoder_gradients: Literal["both", "value", "policy", "none"] = Field(
        "both", description="which of PPO's losses reach the encoder"
    )

    num_envs: int = Field(16, ge=1, le=1024, description="environments")
    rollout_steps: int = Field(128, ge=1, description="steps of each between updates")
    epochs: int = Field(4, ge=1, le=100, description="passes over a rollout")
    minibatches: int = Field(8, ge=1, description="per pass")
    learning_rate: float = Field(1e-3, gt=0, le=1, description="Adam's; it falls linearly to 0")
    gamma: float = Field(0.99, ge=0, le=1, description="discount")
    gae_lambda: float = Field(0.95, ge=0, le=1, description="of the advantage estimate")
    clip_range: float = Field(0.2, gt=0, description="of the probability ratio")
    entropy_weight: float = Field(0.01, ge=0, description="of the entropy bonus")
    value_weight: float = Field(0.5, ge=0, description="of the value loss")
    max_grad_norm: float = Field(0.5, gt=0, description="gradient clipping norm")

    pairs: int = Field(64, ge=2, description="transitions per minibatch for CovIK and MaskedFD")
    self_supervision: float = Field(
        0.1, ge=0, description="scales both methods' losses against PPO's"
    )
    supervised_weight: float = Field(1.0, ge=0, description="of the factor classifiers")
    covariance_weight: float = Field(0.5, ge=0, description="CovIK: covariance near the identity")
    inverse_weight: float = Field(0.25, ge=0, description="CovIK: inverse kinematics")
    smoothness_weight: float = Field(0.25, ge=0, description="CovIK: few factors change at once")
    margin: float = Field(0.2, ge=0, description="CovIK: a factor may change this much for free")
    mask_sparsity: float = Field(5e-4, ge=0, description="MaskedFD: cost of each parent")
    mask_diagonal: float = Field(0.25, ge=0, description="MaskedFD: a factor is its own parent")
    true_weight: float = Field(0.25, ge=0, description="MaskedFD: real transitions")
    false_weight: float = Field(0.25, ge=0, description="MaskedFD: shuffled transitions")

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if not self.minibatches <= self.rollout_size <= MAX_ROLLOUT:
            raise ValueError(
                f"num_envs × rollout_steps must be from minibatches to {MAX_ROLLOUT:,}"
            )
        if self.rollout_size > MAX_MINIBATCH * self.minibatches:
            raise ValueError(
                f"a minibatch is limited to {MAX_MINIBATCH:,} steps: raise minibatches"
            )
        if self.blocked_env not in TASKS or not TASKS[self.blocked_env].subgoals:
            raise ValueError("blocked_env must be a task with sub-goals")
        if self.protocol == "scale" and larger(self.env) is None:
            raise ValueError(f"protocol=scale needs a task with a larger size, unlike {self.env}")
        if self.protocol == "state" and self.env not in TASKS:
            raise ValueError(
                f"protocol=state needs a task whose rules are known, unlike {self.env}"
            )
        return self

    @property
    def rollout_size(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def uses_blocked_env(self) -> bool:
        return self.protocol in ("bottom_up", "top_down", "task")

    @property
    def whole_method(self) -> str:
        return self.method.partition("_no_")[0]

    @property
    def omitted_loss(self) -> str:
        return self.method.partition("_no_")[2]


def larger(env_id: str) -> Task | None:
    """The same task at its next size."""
    if not (task := TASKS.get(env_id)):
        return None
    same = (t for t in TASKS.values() if (t.family, t.aim) == (task.family, task.aim))
    return next((other for other in same if other.width > task.width), None)
