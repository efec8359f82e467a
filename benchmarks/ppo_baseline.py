"""Stable-Baselines3's PPO on Farama's MiniGrid, with our network and settings."""

import gymnasium
import minigrid.wrappers
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from core.factored.config import FactoredConfig


class SmallEncoder(BaseFeaturesExtractor):
    def __init__(self, observation_space, feature_count):
        super().__init__(observation_space, feature_count)
        convolutions = [nn.Conv2d(3, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU()]
        flattened_size = nn.Sequential(*convolutions)(torch.zeros(observation_space.shape)).numel()
        self.layers = nn.Sequential(
            *convolutions,
            nn.Flatten(),
            nn.Linear(flattened_size, 256),
            nn.ReLU(),
            nn.Linear(256, feature_count),
            nn.ReLU(),
            nn.Linear(feature_count, feature_count),
        )

    def forward(self, frames):
        return self.layers(frames)


def make_farama_env(env_id):
    env = minigrid.wrappers.RGBImgObsWrapper(gymnasium.make(env_id), tile_size=8)
    return minigrid.wrappers.ImgObsWrapper(env)


def make_ppo(config: FactoredConfig, seed: int) -> PPO:
    return PPO(
        "CnnPolicy",
        make_vec_env(lambda: make_farama_env(config.env), config.num_envs, seed),
        learning_rate=lambda remaining: remaining * config.learning_rate,
        n_steps=config.rollout_steps,
        batch_size=config.rollout_size // config.minibatches,
        n_epochs=config.epochs,
        gamma=config.gamma,
        gae_lambda=config.gae_lambda,
        clip_range=config.clip_range,
        ent_coef=config.entropy_weight,
        vf_coef=config.value_weight,
        max_grad_norm=config.max_grad_norm,
        policy_kwargs={
            "features_extractor_class": SmallEncoder,
            "features_extractor_kwargs": {"feature_count": config.latent_size * config.factor_size},
            "net_arch": [64, 128],
            "activation_fn": nn.Tanh,
        },
        seed=seed,
        device="cpu",
    )
