"""Tests of long trainings on one local Ray cluster that the module shares."""

import json
import os
import runpy
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Literal

import gymnasium
import numpy as np
import pytest
from minigrid.envs import EmptyEnv
from PIL import Image
from ray import tune

import analysis
from analysis.report.reproduction import format_reproduce_command
from core.factored.config import FactoredConfig
from core.factored.representations import Representation
from core.gridworld import make_vector_env
from sweeps import Sweep, load_encoder
from sweeps.engine.execution.ray_session import RaySession
from sweeps.planning import make_plan
from tests.support import LATENTSWEEP, ROOT, export_rows, get_mlflow_runs, run_command
from trainables.errors import BadInput
from trainables.factored import Factored
from trainables.protocol import LongTrainer, Outcome, Run

TINY = {"steps": 1280, "num_envs": 4, "rollout_steps": 32, "minibatches": 2}


@pytest.fixture(scope="module", autouse=True)
def start_ray():
    with RaySession(local=True) as session:
        session.start()
        yield


@pytest.mark.parametrize("checkpoint_directory", [None, "elsewhere"])
def test_stalled_trials_are_pruned_and_killed_trial_resumes_from_checkpoint(
    tmp_path, checkpoint_directory
):
    class CountingRun(Run):
        def __init__(self, x, segment_count):
            self.x = x
            self.segment_count = segment_count

        def advance(self, fraction):
            if fraction == 0.3 and self.x == 0.25 and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), 9)
            with (tmp_path / f"segments-{self.x}").open("a") as log:
                log.write(".")
            self.segment_count += 1

        def checkpoint(self):
            return bytes([self.segment_count])

        def outcome(self):
            return Outcome({"score": self.x, "segment_count": self.segment_count})

    class CountingTrainer(LongTrainer):
        name = "counter"
        defaults = {"x": 0.25}  # noqa: RUF012

        def start(self, member, device, checkpoint=None):
            return CountingRun(member.config["x"], checkpoint[0] if checkpoint else 0)

    space = {"x": tune.uniform(0, 1)}
    options = {"trials": 12, "seeds": 1, "confirm_seeds": 0}
    sweep = Sweep(
        name="long", trainable=CountingTrainer(), space=space, maximize="score", **options
    )
    if checkpoint_directory:
        sweep = replace(sweep, checkpoints=str(tmp_path / checkpoint_directory))
    results = sweep.run(tmp_path)

    assert (tmp_path / "killed").exists() and (tmp_path / "segments-0.25").read_text() == "." * 10
    rows = export_rows("long", tmp_path)
    assert {(row["state"], row["segment_count"]) for row in rows} == {
        ("complete", "10.0"),
        ("pruned", "5.0"),
    }
    statuses = [child.info.status for child in get_mlflow_runs(tmp_path, "long")[2]]
    assert statuses == [{"complete": "FINISHED", "pruned": "KILLED"}[row["state"]] for row in rows]
    assert set(results.ranked["state"]) == {"complete"}
    assert not [*tmp_path.rglob("checkpoint*"), *tmp_path.rglob("*.zip")]


def test_mask_sweep_publishes_figures_and_a_reproducible_winner(tmp_path):
    space = TINY | {"method": "MaskedFD", "mask_sparsity": tune.loguniform(1e-4, 1)}
    options = {"trials": 3, "seeds": 2, "confirm_seeds": 0}
    sweep = Sweep(name="m", trainable="factored", space=space, maximize="solved_mig", **options)
    results = sweep.run(tmp_path)

    client, parent, _ = get_mlflow_runs(tmp_path, "m")
    published = {
        Path(artifact.path).name for artifact in client.list_artifacts(parent.info.run_id, "report")
    }
    figures = {"learning_curves", "mask", "mutual_information", "sparsity"}
    assert {f"{name}.png" for name in figures} | {"episode.gif"} <= published
    with Image.open(tmp_path / "results/m/report/episode.gif") as animation:
        assert animation.n_frames > 1
    np.testing.assert_equal(vars(analysis.load("m", tmp_path).details(1)), vars(results.details(1)))

    _, *argv = shlex.split(format_reproduce_command(results))
    metrics = json.loads(run_command(LATENTSWEEP, *argv, cwd=tmp_path).stdout)
    assert metrics == results.best.seeds[0] | {"steps_to_90": None}


def test_custom_representation_is_swept_on_a_locally_registered_environment(tmp_path):
    class Config(FactoredConfig):
        method: Literal["pixels", "slow"] = "slow"
        slowness: float = 0.1

    class Slow(Representation):
        uses_pairs = True

        def losses(self, batch):
            return {"change": (self.config.slowness, (batch.after - batch.before).abs().mean())}

    class Room(EmptyEnv):
        def __init__(self):
            super().__init__(size=6, agent_start_pos=None, agent_view_size=3)

    gymnasium.register("Room-v3", Room)
    space = TINY | {"env": "room", "slowness": tune.grid_search([0.0, 10.0])}
    options = {"seeds": 1, "confirm_seeds": 0}
    trainer = Factored(Config, slow=Slow)
    sweep = Sweep(name="s", trainable=trainer, space=space, maximize="mig", **options)
    results = sweep.run(tmp_path)
    change = {
        record.params["slowness"]: results.details(record.trial).curves[0]["loss_change"][1280]
        for record in results.search
    }
    assert change[10] < change[0] / 2
    frames, _ = make_vector_env("Room-v3", 2).reset(seed=0)
    assert load_encoder("s", tmp_path)(frames).shape == (2, 40)


def test_generator_is_pruned_and_resumes_from_a_yielded_checkpoint(tmp_path):
    def train(config, seed, checkpoint):
        for epoch in range(checkpoint or 0, config["epochs"]):
            if (config["x"], seed, epoch) == (0.9, 1, 13) and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), 9)
            with (tmp_path / f"{config['x']}-{seed}").open("a") as log:
                print(epoch, file=log)
            yield {"score": config["x"] * (1 - 0.5 ** (epoch + 1)), "checkpoint": epoch + 1}

    results = Sweep(
        name="g",
        trainable=train,
        space={"x": tune.uniform(0, 1), "epochs": 20},
        starting_points=[{"x": x} for x in (0.9, 0.8, 0.7, 0.6, 0.5, 0.85, 0.1, 0.95)],
        steps="epochs",
        maximize="score",
        trials=8,
        seeds=2,
        confirm_seeds=2,
    ).run(tmp_path)

    states = {record.params["x"]: record.state for record in results.search}
    assert (states[0.1], states[0.95], results.best.params) == ("pruned", "complete", {"x": 0.95})
    assert len((tmp_path / "0.1-0").read_text().split()) == 6
    assert (tmp_path / "0.9-1").read_text().split() == [*map(str, [*range(13), *range(12, 20)])]
    assert list(results.details(0).curves[1]["score"]) == list(range(20))


def test_representation_without_a_matching_method_raises_bad_input():
    with pytest.raises(BadInput, match="'slow' needs both"):
        Factored(slow=Representation)


@pytest.mark.parametrize(
    ("script", "trial_count"),
    [("mask_sparsity", 16), ("covik", 16), ("factored_ablation", 11), ("compositionality", 25)],
)
def test_factored_script_is_valid_at_the_thesis_scale(script, trial_count):
    sweep = runpy.run_path(str(ROOT / "sweeps" / f"{script}.py"))["sweep"]
    plan = make_plan(sweep, ["steps=4e6", "blocked_env=blockedunlockpickup", "env=doorkey_8x8"])
    assert plan.trials == trial_count
    assert plan.description.fixed["blocked_env"] == "MiniGrid-BlockedUnlockPickup-v0"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "MiniGrid-DoorKey-7x7-v0"}, "Did you mean 'MiniGrid-DoorKey-"),
        ({"env": "Empty-5x5", "protocol": "state"}, "whose rules are known"),
        ({"env": "CartPole-v1"}, "not a MiniGrid environment"),
        ({"method": "covic"}, "Did you mean 'covik'"),
        ({"env": "FourRooms", "protocol": "scale"}, "needs a task with a larger size"),
        ({"num_envs": 1, "rollout_steps": 4}, "num_envs × rollout_steps"),
        ({"mask_sparsity": -1}, "mask_sparsity=-1 is refused"),
    ],
)
def test_invalid_factored_setting_raises_bad_input(settings, message):
    with pytest.raises(BadInput, match=message):
        Factored().prepared([Factored().resolve(settings)])
