"""Encoder, bottleneck, latent dynamics and optional heads, for a whole population at once."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from core.bgwm.config import BGWMConfig
from core.bgwm.layers import Affine, NormalizedLayer
from core.bgwm.parameters import Weights
from core.bgwm.randomness import Stream, create_torch_generator

HIDDEN_SIZE = 64
# A narrower decoder learns too slowly to reach the paper's Reconstruction rows in 40 epochs.
DECODER_SIZE = 128

NamedWeight = tuple[str, Tensor]


def initialize_weights(
    config: BGWMConfig, sizes: tuple[int, int], seed: int, stream: Stream = Stream.WEIGHTS
) -> dict[str, Tensor]:
    """Return one member's weights, with the shapes and initial distributions of torch.nn layers.

    `sizes` holds the observation size and the action size.
    """
    generator = create_torch_generator(seed, stream)

    def initialize_linear(name: str, input_size: int, output_size: int) -> Iterator[NamedWeight]:
        bound = input_size**-0.5
        for suffix, shape in ("weight", (output_size, input_size)), ("bias", (output_size,)):
            tensor = torch.empty(shape).uniform_(-bound, bound, generator=generator)
            yield f"{name}.{suffix}", tensor

    def initialize_mlp(
        name: str, input_size: int, hidden_size: int, output_size: int
    ) -> Iterator[NamedWeight]:
        for depth, fan_in in (1, input_size), (2, hidden_size):
            yield from initialize_linear(f"{name}.linear{depth}", fan_in, hidden_size)
            yield f"{name}.norm{depth}.weight", torch.ones(hidden_size)
            yield f"{name}.norm{depth}.bias", torch.zeros(hidden_size)
        yield from initialize_linear(f"{name}.linear3", hidden_size, output_size)

    latent_size = config.latent_size
    observation_size, action_size = sizes
    weights: dict[str, Tensor] = {}
    feature_size = observation_size
    if config.encoder == "mlp":
        weights.update(initialize_mlp("encoder", observation_size, HIDDEN_SIZE, HIDDEN_SIZE))
        feature_size = HIDDEN_SIZE
    weights.update(initialize_linear("mean", feature_size, latent_size))
    weights.update(initialize_linear("dynamics", latent_size + action_size, HIDDEN_SIZE))
    weights.update(initialize_linear("prediction", HIDDEN_SIZE, latent_size + 1))
    # Optional layers are sampled last, so that all methods start from the same shared weights.
    if config.method_spec.bottleneck:
        weights.update(initialize_linear("log_variance", feature_size, latent_size))
    if config.method_spec.decoder:
        weights.update(initialize_mlp("decoder", latent_size, DECODER_SIZE, observation_size))
    if config.uses_inverse:
        weights.update(initialize_linear("inverse.now", latent_size, HIDDEN_SIZE))
        weights.update(initialize_linear("inverse.later", latent_size + 1, HIDDEN_SIZE))
        weights.update(initialize_linear("inverse.action", HIDDEN_SIZE, action_size))
    if config.uses_distributions:
        weights.update(initialize_linear("spread", HIDDEN_SIZE, latent_size))
    return weights


class Prediction(NamedTuple):
    latent: Tensor
    reward: Tensor
    hidden: Tensor


class Dynamics:
    """Predicts the next latent and the reward. Activations are [member, feature, batch]."""

    LAYER_NAMES = "dynamics", "prediction"

    def __init__(self, weights: Weights) -> None:
        self._hidden, self._output = (_get_affine(weights, name) for name in self.LAYER_NAMES)

    def __call__(self, latent: Tensor, action: Tensor) -> Prediction:
        hidden = functional.gelu(self._hidden(torch.cat([latent, action], dim=1)))
        next_latent, reward = self._output(hidden).split(latent.shape[1], dim=1)
        return Prediction(next_latent, reward, hidden)


class WorldModel:
    """All networks of a population, evaluated at `weights` of shape [member, rows, columns]."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self.dynamics = Dynamics(weights)
        heads = [
            _get_affine(weights, name)
            for name in ("mean", "log_variance")
            if f"{name}.bias" in weights
        ]
        self._latent_size = heads[0].bias.shape[1]
        self._bottleneck = Affine(
            *(torch.cat(tensors, dim=1) for tensors in zip(*heads, strict=True))
        )
        self._encoder = []
        if "encoder.linear1.bias" in weights:
            self._encoder = self._build_hidden_layers("encoder")
            # There is no activation between the encoder's last layer and the bottleneck.
            self._bottleneck = self._bottleneck.compose_with(
                _get_affine(weights, "encoder.linear3")
            )

    def encode_observations(self, observation: Tensor) -> tuple[Tensor, ...]:
        """Return the latent mean and, if the method has a bottleneck, its log variance."""
        features = observation
        for layer in self._encoder:
            features = layer(features)
        return tuple(self._bottleneck(features).split(self._latent_size, dim=1))

    def predict_std(self, prediction: Prediction) -> Tensor:
        """Return the next latent's standard deviation. Its gradient reaches only this head."""
        return _get_affine(self._weights, "spread")(prediction.hidden.detach())

    def infer_action(self, latent: Tensor, future_latent: Tensor, gap: Tensor) -> Tensor:
        """Predict the first action on the path from `latent` to `future_latent`."""
        current_layer, future_layer, output_layer = (
            _get_affine(self._weights, f"inverse.{name}") for name in ("now", "later", "action")
        )
        hidden = current_layer(latent) + future_layer(torch.cat([future_latent, gap], dim=1))
        return output_layer(functional.gelu(hidden))

    def decode_latent(self, latent: Tensor) -> Tensor:
        first_layer, second_layer = self._build_hidden_layers("decoder")
        return _get_affine(self._weights, "decoder.linear3")(second_layer(first_layer(latent)))

    def _build_hidden_layers(self, name: str) -> list[NormalizedLayer]:
        return [
            NormalizedLayer(
                _get_affine(self._weights, f"{name}.linear{depth}").center_outputs(),
                *_get_affine(self._weights, f"{name}.norm{depth}"),
            )
            for depth in (1, 2)
        ]


def _get_affine(weights: Weights, name: str) -> Affine:
    return Affine(weights[f"{name}.weight"], weights[f"{name}.bias"])
