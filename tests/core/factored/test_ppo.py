"""Probe worlds with known values, and our shortcuts beside the plain way."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from core.factored.config import FactoredConfig
from core.factored.optimiser import ClippedAdam
from core.factored.ppo import ADVANTAGE_FLOOR, Experience, advantages
from core.factored.representations import Batch
from core.factored.rollout import play
from core.factored.train import Training
from core.gridworld.drawing import pixels, tiles
from core.gridworld.tasks import TASKS
from core.gridworld.world import World

DOOR_KEY = TASKS["MiniGrid-DoorKey-6x6-v0"]
A, B = (World(DOOR_KEY, seed).state for seed in (0, 1))


class Probe:
    """`rule(state, action)` gives the next state, the reward, and whether the episode is over."""

    def __init__(self, starts, rule, max_steps, seed):
        self._starts, self._rule, self.max_steps = starts, rule, max_steps
        self._rng = np.random.default_rng(seed)
        self.reset()

    def reset(self):
        self.state, self.steps = self._starts[self._rng.integers(len(self._starts))], 0

    def step(self, action):
        self.state, reward, over = self._rule(self.state, action)
        self.steps += 1
        return reward, over, self.steps >= self.max_steps


def trained_on(starts, rule, max_steps=100):
    """The chances [state, action] and values [state] of A and B."""
    config = FactoredConfig(steps=128 * 60, num_envs=8, rollout_steps=16, minibatches=2, gamma=0.5)
    (learner,) = Training(config, 0).learners
    learner.worlds = [Probe(starts, rule, max_steps, seed) for seed in range(8)]
    learner.advance(config.steps)
    log_chances, values = learner.agent.assess([A, B])
    return np.exp(log_chances), values


def test_values_follow_the_observation():
    _, values = trained_on([A, B], lambda state, _: (state, 1.0 if state == A else -1.0, True))
    assert values == pytest.approx([1, -1], abs=0.03)


def test_a_later_reward_is_discounted():
    _, values = trained_on([A], lambda state, _: (B, float(state == B), state == B))
    assert values == pytest.approx([0.5, 1], abs=0.03)


def test_the_policy_follows_the_observation():
    best = {A: 2, B: 5}
    chances, values = trained_on([A, B], lambda s, action: (s, float(action == best[s]), True))
    assert chances[0, 2] > 0.95 and chances[1, 5] > 0.95
    assert values == pytest.approx([1, 1], abs=0.06)


def test_a_time_limit_is_not_an_end():
    """A reward of 1 for ever is worth 2. Cut off after two steps it would be worth 1.25."""
    _, values = trained_on([A], lambda state, _: (state, 1.0, False), max_steps=2)
    assert values[0] == pytest.approx(2, abs=0.03)


def plain_latents(encoder, states):
    """torch's convolutions over every whole frame."""
    frames = torch.from_numpy(pixels(tiles(states, encoder.scene.canvas))).permute(0, 3, 1, 2) / 255
    first = encoder.first.weight.view(8, 8, 3, 16).permute(3, 2, 0, 1)
    second = encoder.second.weight.view(4, 4, 16, 32).permute(3, 2, 0, 1)
    hidden = functional.conv2d(frames, first, encoder.first.bias, stride=4).relu()
    hidden = functional.conv2d(hidden, second, encoder.second.bias, stride=2).relu()
    return encoder.dense(hidden.permute(0, 2, 3, 1).flatten(1))


def plain_losses(agent, config, rollout, steps, rng):
    def encode(frames):
        return plain_latents(agent.representation.encoder, [rollout.states[i] for i in frames])

    latents = encode(rollout.frames[steps])
    log_chances, values = agent.heads(latents)
    policy = torch.distributions.Categorical(logits=log_chances)
    gains = torch.tensor(advantages(rollout, config.num_envs, config.gamma, config.gae_lambda))
    returns = (gains + torch.tensor(rollout.values[rollout.frames]))[steps]
    gains = ((gains - gains.mean()) / (gains.std(correction=0) + ADVANTAGE_FLOOR))[steps]
    old = torch.tensor(rollout.log_chances[rollout.frames, rollout.actions][steps])
    ratios = (policy.log_prob(torch.tensor(rollout.actions[steps])) - old).exp()
    pairs = rng.permutation(steps)[: config.pairs]
    batch = Batch(
        latents,
        torch.full([len(steps)], 1 / len(steps)),
        [rollout.states[frame] for frame in rollout.frames[steps]],
        encode(rollout.frames[pairs]),
        torch.tensor(rollout.actions[pairs]),
        encode(rollout.next_frames[pairs]),
        rng,
    )
    return {
        "policy": (1.0, torch.max(-gains * ratios, -gains * ratios.clamp(0.8, 1.2)).mean()),
        "value": (0.5, (values - returns).square().mean()),
        "entropy": (-0.01, policy.entropy().mean()),
    } | agent.representation.losses(batch)


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "pixels", "env": "MiniGrid-FourRooms-v0"},
        {"method": "supervised", "protocol": "scale"},
        {"method": "covik", "env": "MiniGrid-BlockedUnlockPickup-v0"},
        {"method": "maskedfd"},
    ],
    ids=lambda settings: settings["method"],
)
def test_encoding_distinct_frames_once_changes_no_loss_or_gradient(settings):
    config = FactoredConfig(num_envs=4, minibatches=2, **settings)
    (learner,) = Training(config, 0).learners
    agent, rng = learner.agent, np.random.default_rng(0)
    agent.heads.last.data.normal_(0, 0.05)
    rollout = play(agent, learner.worlds, rng, config.rollout_steps)
    agent.heads.last.data.add_(0.03 * torch.randn_like(agent.heads.last))  # so that ratios clip
    experience = Experience(rollout, agent, config)
    minibatches = experience.minibatches(rng)
    assert sorted(np.concatenate(minibatches)) == list(range(512))
    steps = minibatches[0]
    assert len(set(rollout.frames[steps])) < len(steps) / 2

    ours = experience.losses(steps, np.random.default_rng(1))
    plain = plain_losses(agent, config, rollout, steps, np.random.default_rng(1))
    torch.testing.assert_close(ours, plain, rtol=1e-4, atol=1e-6)
    mine, reference = (
        torch.autograd.grad(sum(w * loss for w, loss in losses.values()), [*agent.parameters()])
        for losses in (ours, plain)
    )
    torch.testing.assert_close(mine, reference, rtol=1e-3, atol=1e-5)


def test_a_rollout_is_what_worlds_in_lockstep_would_give():
    agent = Training(FactoredConfig(), 0).learners[0].agent
    agent.heads.last.data.normal_(0, 0.05)
    task = TASKS["latentsweep/DoorKey-6x6-PickUpKey-v0"]
    rollout = play(agent, [World(task, seed) for seed in range(3)], np.random.default_rng(0), 200)
    assert rollout.ended.sum() == len(rollout.episodes) > 3
    for seed, draws in enumerate(np.random.default_rng(0).random((3, 200))):
        world = World(task, seed)
        for step, draw in enumerate(draws, 200 * seed):
            assert rollout.states[rollout.frames[step]] == world.state
            chances = np.exp(agent.assess([world.state])[0][0])
            reward, solved, timed_out = world.step(int(chances.cumsum().searchsorted(draw)))
            assert rollout.states[rollout.next_frames[step]] == world.state  # never after a reset
            assert rollout.rewards[step] == pytest.approx(reward)
            if solved or timed_out:
                world.reset()


@pytest.mark.parametrize("setting", ["both", "value", "policy", "none"])
def test_only_the_chosen_losses_reach_the_encoder(setting):
    heads = Training(FactoredConfig(encoder_gradients=setting), 0).learners[0].agent.heads
    heads.last.data.normal_()
    latents = torch.randn(3, 40, requires_grad=True)
    for name, output in zip(["policy", "value"], heads(latents), strict=True):
        (gradient,) = torch.autograd.grad(
            output.ravel()[0], latents, retain_graph=True, materialize_grads=True
        )
        assert gradient.any() == (setting in (name, "both"))


def test_the_optimiser_is_torchs_adam_after_clipping():
    ours, theirs = torch.nn.Linear(5, 3), torch.nn.Linear(5, 3)
    theirs.load_state_dict(ours.state_dict())
    mine = ClippedAdam(ours.parameters(), 0.01, 0.5)
    adam = torch.optim.Adam(theirs.parameters(), 0.01, eps=1e-5)
    for scale in [1e-3, 10] * 5:
        inputs = torch.randn(4, 5)
        mine.step(scale * ours(inputs).square().sum())
        adam.zero_grad()
        (scale * theirs(inputs).square().sum()).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        adam.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
