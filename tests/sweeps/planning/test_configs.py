from typing import Literal

import numpy as np
import pytest
from ray import tune

from core.factored.config import FactoredConfig
from core.factored.representations import Representation
from sweeps import Sweep
from sweeps.planning import make_plan
from trainables import Factored, Trainer
from trainables.errors import BadInput

ENVIRONMENT_IDS = tune.grid_search(["CartPole-v1", "Pendulum-v1"])


def plan_space(trainable, space, **arguments):
    return make_plan(Sweep(name="configs", trainable=trainable, space=space, **arguments))


@pytest.mark.parametrize(
    ("distractors", "params"),
    [(4, {}), (tune.choice([2, 4]), {"distractors": 4}), (tune.randint(0, 5), {"distractors": 4})],
)
def test_distractors_are_validated_against_the_searched_domains(distractors, params):
    space = {"domain": ENVIRONMENT_IDS, "distractors": distractors, "alpha": tune.uniform(0, 2)}
    plan = plan_space("bgwm", space, starting_points=[{"distractors": 4, "alpha": 1}])
    config = plan.resolve_config({"domain": "Pendulum-v1", "alpha": 1} | params)
    assert (config["distractors"], config["standardise_reward"]) == (4, True)
    assert plan.description.fixed["standardise_reward"] is True
    assert plan.description.inputs.keys() == {"CartPole-v1", "Pendulum-v1"}
    assert plan.description.objectives[0].metric == "estimated_selectivity"
    assert plan.description.baseline is None  # it would train on the grid domain
    assert plan.starting_points == (params | {"alpha": 1},)


def test_invalid_combination_is_rejected_per_trial():
    space = {"domain": tune.choice(["grid", "CartPole-v1"]), "distractors": tune.choice([3, 0])}
    plan = plan_space("bgwm", space | {"alpha": tune.uniform(2, 3)})
    assert plan.description.baseline == {"domain": "grid", "distractors": 0, "alpha": 1}
    assert plan.resolve_config({"domain": "CartPole-v1", "distractors": 3})["distractors"] == 3
    with pytest.raises(BadInput, match="distractors of its own"):
        plan.resolve_config({"domain": "grid", "distractors": 3})


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"domain": tune.choice(["CartPole-v1", "grid"]), "distractors": 3}, "of its own"),
        ({"domain": ENVIRONMENT_IDS, "transfer_to": tune.choice(["none", "grid"])}, "transfer_to"),
    ],
)
def test_choice_without_valid_combination_is_rejected(space, message):
    with pytest.raises(BadInput, match=message):
        plan_space("bgwm", space)


@pytest.mark.parametrize(
    "space",
    [
        {"num_envs": 1024, "rollout_steps": tune.choice([8, 16])},
        {"num_envs": tune.choice([512, 1024]), "rollout_steps": tune.choice([8, 16])},
        {"minibatches": 1, "num_envs": tune.choice([1, 2]), "rollout_steps": 2000},
    ],
)
def test_factored_fields_are_validated_against_the_searched_values(space):
    plan = plan_space("factored", space)
    params = {dimension.name: dimension.choices[-1] for dimension in plan.description.dimensions}
    assert plan.resolve_config(params) == FactoredConfig(**space | params).model_dump()
    if baseline := plan.description.baseline:
        assert plan.resolve_config(baseline).items() >= baseline.items()


def test_method_settings_are_preserved_on_a_custom_domain():
    methods = ["bgwm_plus", "bgwm_plus_no_standard_reward"]
    plan = plan_space("bgwm", {"method": tune.grid_search(methods), "domain": ENVIRONMENT_IDS})
    configs = [
        plan.resolve_config({"method": method, "domain": "CartPole-v1"}) for method in methods
    ]
    assert [config["standardise_reward"] for config in configs] == [True, False]
    assert plan.settings == {}


def test_baseline_has_the_values_that_the_trainer_derives():
    space = {"standardise_reward": tune.choice([False, True]), "beta": tune.uniform(0, 1)}
    plan = plan_space("bgwm", space | {"domain": "CartPole-v1", "method": "bgwm_plus"})
    assert plan.description.baseline == {"standardise_reward": True, "beta": 0.23}
    assert plan.resolve_config(plan.description.baseline) == plan.resolve_config({})


def test_trajectories_are_rejected_in_a_trial_on_recorded_data(tmp_path):
    path, rows = tmp_path / "data.npz", np.random.default_rng(0).random((200, 2))
    np.savez(path, observations=rows, actions=rows, rewards=rows[:, 0], next_observations=rows)
    space = {"domain": tune.choice(["grid", str(path)]), "trajectories": tune.choice([80, 10])}
    with pytest.raises(BadInput, match="recorded transitions are all used"):
        plan_space("bgwm", space).resolve_config({"domain": str(path), "trajectories": 10})


def test_fixed_setting_is_resolved_once_with_the_searched_values():
    class ScaledRate(Trainer):
        def resolve(self, settings):
            return {**settings, "rate": settings["rate"] * settings["batch"]}

        def train(self, members, device):
            raise AssertionError("Planning must not train.")

    plan = plan_space(ScaledRate(), {"rate": 3, "batch": tune.choice([2, 4])}, maximize="score")
    assert plan.resolve_config({"batch": 4}) == {"rate": 12, "batch": 4}


class Slow(Representation):
    step_count = 0

    def losses(self, batch):
        self.step_count += 1
        losses = {f"order_{n}": (0.1, batch.latents.pow(n).mean()) for n in (1, 2)}
        if self.step_count > 1000:
            losses["late"] = (0.1, batch.latents.abs().mean())
        return losses


def plan_method(name):
    class Config(FactoredConfig):
        method: Literal["pixels", "slow", name] = "slow"

    return plan_space(Factored(Config, slow=Slow), {"method": tune.grid_search(["slow", name])})


@pytest.mark.parametrize("method", ["slow_no_order_2", "slow_no_late", "pixels_no_entropy"])
def test_method_without_existing_loss_is_accepted(method):
    assert plan_method(method).resolve_config({"method": method})["method"] == method


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("slow_no_ordre_2", "slow has no loss 'ordre_2'. Did you mean 'order_2'"),
        ("covik_no_invrese", "covik has no loss 'invrese'. Did you mean 'inverse'"),
        ("pixels_no_inverse", "pixels has no loss 'inverse'"),
        ("slow_no_", "slow has no loss ''"),
    ],
)
def test_method_without_unknown_loss_is_rejected(method, message):
    with pytest.raises(BadInput, match=message):
        plan_method(method)
