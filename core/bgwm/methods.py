"""The methods: the model components, losses and default settings that each one uses."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Method:
    bottleneck: bool = False  # sampled latents and the KL term
    bisimulation: bool = False
    decoder: bool = False
    clips_gradients: bool = True
    trains: bool = True
    defaults: Mapping[str, Any] = field(default_factory=dict)  # overrides of the paper's settings

    def with_defaults(self, **defaults: Any) -> "Method":
        return replace(self, defaults={**self.defaults, **defaults})


_BGWM = Method(bottleneck=True, bisimulation=True)
PAPER_METHODS = {
    "bgwm": _BGWM,
    "reconstruction": Method(decoder=True, clips_gradients=False),
    "forward_only": Method(),
    "forward_kl": Method(bottleneck=True),
    "bgwm_no_kl": Method(bisimulation=True),
}

# The settings from `alpha` onward were tuned with sweeps/bgwm_plus.py.
_PLUS = _BGWM.with_defaults(
    encoder="linear",
    whiten=True,
    standardise_reward=True,
    prune=True,
    bisimulation_target="distributional",
    gamma=0.5,
    reward_weight=1,
    alpha=0,
    beta=0.23,
    forward_weight=0.013,
    inverse_weight=8,
    inverse_steps=4,
    learning_rate=0.034,
)
PLUS_METHODS = {
    "bgwm_plus": _PLUS,
    "bgwm_plus_no_linear_encoder": _PLUS.with_defaults(encoder="mlp"),
    "bgwm_plus_no_whitening": _PLUS.with_defaults(whiten=False),
    "bgwm_plus_no_standard_reward": _PLUS.with_defaults(standardise_reward=False),
    "bgwm_plus_no_inverse": _PLUS.with_defaults(inverse_weight=0),
    "bgwm_plus_no_multi_step": _PLUS.with_defaults(inverse_steps=1),
    "bgwm_plus_no_weak_forward": _PLUS.with_defaults(forward_weight=1),
    "bgwm_plus_no_pruning": _PLUS.with_defaults(prune=False),
    "bgwm_plus_with_bisimulation": _PLUS.with_defaults(alpha=0.03),
}

METHODS = {
    **PAPER_METHODS,
    "untrained": Method(trains=False),
    "bgwm_distributional": _BGWM.with_defaults(bisimulation_target="distributional"),
    **PLUS_METHODS,
}
