import math
from typing import get_args

import numpy as np
import pytest
import torch

from core.factored import patches
from core.factored.config import FactoredConfig, Method, Protocol
from core.factored.curriculum import SUBGOAL_REWARD, Lesson
from core.factored.representations import Batch
from core.factored.train import Training
from core.gridworld import rules
from core.gridworld.tasks import TASKS

TINY = {"steps": 1024, "transfer_steps": 512, "num_envs": 4, "rollout_steps": 32, "minibatches": 2}
TERMS = {
    "supervised": {"factors"},
    "covik": {"covariance", "inverse", "smoothness"},
    "maskedfd": {"mask", "true", "false"},
}


def finished(seed=0, **settings):
    training = Training(FactoredConfig(**TINY | settings), seed)
    training.advance(1)
    return training


@pytest.mark.parametrize("method", get_args(Method))
def test_each_method_trains_with_its_own_losses(method):
    result = finished(method=method).result()
    whole, _, omitted = method.partition("_no_")
    losses = {name.removeprefix("loss_") for name in result.curves if name.startswith("loss_")}
    assert losses == {"policy", "value"} | TERMS.get(whole, set()) - {omitted}
    assert result.metrics.pop("steps_to_90") == math.inf
    assert all(map(math.isfinite, result.metrics.values()))
    assert ("mask_density" in result.metrics) == (whole == "maskedfd")
    # However disentangled, a representation that fails the task scores below any that solves it.
    assert result.metrics["success_rate"] < 0.9 and result.metrics["solved_mig"] < 0


def test_pixels_alone_solve_a_small_door_key():
    training = Training(FactoredConfig(env="MiniGrid-DoorKey-5x5-v0", steps=60_000), 0)
    training.advance(1)
    metrics = training.result().metrics
    assert metrics["success_rate"] >= 0.9 and metrics["steps_to_90"] < 60_000
    assert metrics["solved_mig"] == metrics["mig"]


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "maskedfd", "curriculum": True},
        {"method": "covik", "protocol": "task"},
        {"method": "supervised"},
    ],
    ids=str,
)
@pytest.mark.parametrize("share", [0.4, 0.8])
def test_a_resumed_training_ends_exactly_as_an_unbroken_one(settings, share):
    config = FactoredConfig(**TINY | settings)
    first = Training(config, 3)
    first.advance(share)
    first.result()
    saved = first.checkpoint()
    patches._library.cache_clear()  # as in a new process
    second = Training(config, 3)
    second.restore(saved)
    second.advance(1)
    np.testing.assert_equal(vars(second.result()), vars(finished(3, **settings).result()))


def test_the_residual_encoder_trains():
    config = FactoredConfig(**TINY | {"encoder": "impala", "steps": 128, "method": "covik"})
    training = Training(config, 0)
    agent = training.learners[0].agent
    states = agent.representation.scene.states[:5]
    before = agent.encode(states)
    training.advance(1)
    assert before.shape == (5, 40) and not torch.allclose(before, agent.encode(states))


def test_seeds_differ():
    one, other = (finished(seed).result().weights for seed in (0, 1))
    assert not np.array_equal(one["heads.first"], other["heads.first"])


@pytest.mark.parametrize("protocol", get_args(Protocol)[1:])
@pytest.mark.parametrize("method", ["expert", "maskedfd"])
def test_each_protocol_is_scored_on_its_own_target(protocol, method):
    training = finished(protocol=protocol, method=method)
    source, tests = training.route.source[-1].name, [task.name for task in training.route.tests]
    blocked = "BlockedDoorKey-6x6"
    assert (source, tests[-1], len(training.learners)) == {
        "bottom_up": (f"{blocked}-OpenDoor", blocked, 2),
        "top_down": (blocked, f"{blocked}-OpenDoor", 1),
        "task": (blocked, "DoorKey-6x6", 2),
        "scale": ("DoorKey-6x6", "DoorKey-8x8", 1),
        "state": ("DoorKey-6x6", "DoorKey-6x6", 1),
    }[protocol]
    metrics = training.result().metrics
    assert 0 <= metrics["transfer_step_weighted_reward"] <= metrics["transfer_success_rate"] <= 1


def test_new_heads_leave_the_encoder_as_it_was():
    settings = {"method": "covik", "blocked_env": "MiniGrid-BlockedUnlockPickup-v0"}
    training = finished(protocol="task", **settings)
    source, target = (learner.agent for learner in training.learners)
    untouched = finished(protocol="top_down", **settings).learners[0].agent
    torch.testing.assert_close(source.state_dict(), untouched.state_dict(), rtol=0, atol=0)
    assert target.representation is source.representation
    assert target.heads.second_bias.any()


def test_a_curriculum_takes_each_subgoal_in_turn():
    training = finished(env="latentsweep/BlockedDoorKey-6x6-v0", curriculum=True)
    assert list(training.result().curves["stage"].values()) == [0, 0, 1, 1, 2, 2, 3, 3]


def test_a_lesson_pays_once_for_each_subgoal_and_takes_back_what_is_undone():
    task = TASKS["MiniGrid-BlockedUnlockPickup-v0"]
    lesson = Lesson(task, 0)
    script = rules.solution(lesson.state, "OpenDoor")
    assert sum(lesson.step(action)[0] for action in script) == pytest.approx(3 * SUBGOAL_REWARD)
    assert lesson.step(rules.TOGGLE)[0] == pytest.approx(-SUBGOAL_REWARD)
    assert lesson.step(rules.TOGGLE)[0] == pytest.approx(SUBGOAL_REWARD)


def test_covik_weighs_frames_by_their_counts_and_hinges_the_change():
    config = FactoredConfig(method="covik", latent_size=2, factor_size=1)
    covik = Training(config, 0).learners[0].agent.representation
    latents, counts = torch.randn(5, 2), np.array([1, 4, 2, 0, 3])
    before, after = torch.zeros(2, 2), torch.tensor([[0.1, 1.0], [0.0, -0.6]])
    shares, actions = torch.tensor(counts / 10).float(), torch.tensor([0, 1])
    losses = covik.losses(Batch(latents, shares, [], before, actions, after, None))
    covariance = np.cov(latents.numpy().repeat(counts, 0).T, bias=True)
    assert losses["covariance"][1] == pytest.approx(np.square(covariance - np.eye(2)).sum())
    assert losses["smoothness"][1] == pytest.approx((0.8 + 0.4) / 4)


def test_a_training_that_diverges_has_no_scores():
    metrics = finished(method="covik", covariance_weight=1e39).result().metrics
    assert all(map(math.isnan, metrics.values()))


def test_a_task_that_runs_on_farama_is_learned():
    def success_rate(seed):
        config = FactoredConfig(env="MiniGrid-LavaGapS5-v0", steps=20_000, num_envs=4)
        training = Training(config, seed)
        training.advance(1)
        return training.result().metrics["success_rate"]

    # About one seed in seven falls short in so few steps, and which depends on the CPU's rounding.
    assert any(success_rate(seed) > 0.9 for seed in range(4))


@pytest.mark.parametrize("method", ["expert", "supervised", "covik", "maskedfd"])
def test_one_with_three_actions_and_chance_moves_resumes_exactly(method):
    settings = {"steps": 256, "num_envs": 4, "rollout_steps": 32, "minibatches": 2}
    config = FactoredConfig(env="MiniGrid-Dynamic-Obstacles-5x5-v0", method=method, **settings)
    whole, resumed = Training(config, 0), Training(config, 0)
    whole.advance(0.5)
    resumed.restore(whole.checkpoint())
    for training in whole, resumed:
        training.advance(1)
    assert resumed.learners[0].curves == whole.learners[0].curves
    assert -1 <= resumed.result().metrics["episode_return"] < 0
