"""End-to-end tests that trials are isolated from each other, and that a hung trial times out."""

import os
import random
import sys
import time

import pytest
from ray import tune

from sweeps import Sweep
from sweeps.engine.execution.ray_session import RaySession
from tests.support import export_rows, run_command
from trainables import Outcome, Trainer
from trainables.errors import BadInput

SCRIPT = """
import os, sys, time
import gymnasium, torch
from ray import tune
from sweeps import Sweep

sys.path.insert(0, "src")
import targets

print("top level", file=open("effects.txt", "a"))
gymnasium.register("Short-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=5)
WEIGHT = torch.zeros((), requires_grad=True)

def train(config, seed):
    if config["lr"] == 0.2:
        time.sleep(600)
    gymnasium.make("Short-v0")
    (WEIGHT - targets.TARGET).square().backward()
    WEIGHT.data -= config["lr"] * WEIGHT.grad
    return {"loss": (WEIGHT - targets.TARGET).abs().item() + seed / 100}

space = {"lr": tune.grid_search([index / 20 for index in range(11)])}
Sweep(name="s", trainable=train, space=space, minimize="loss", seeds=2, confirm_seeds=0).main()
"""


def test_trials_inherit_script_state_and_hung_trial_is_reported_and_timed_out(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/targets.py").write_text(
        "TARGET = 1\nprint('import', file=open('effects.txt', 'a'))"
    )
    (tmp_path / "script.py").write_text(SCRIPT)
    process = run_command(
        sys.executable, "script.py", "--trial-timeout", "20s", cwd=tmp_path, status=1
    )

    assert (tmp_path / "effects.txt").read_text() == "import\ntop level\n"
    before_notice, _, after_notice = process.stderr.partition(
        "(lr=0.2) has been running for 0:00:1"
    )
    assert after_notice and "failed" not in before_notice, process.stderr
    assert "Timed out after 20 s" in process.stdout
    rows = export_rows("s", tmp_path)
    assert {row["lr"] for row in rows if row["state"] == "failed"} == {"0.2"}
    complete = [row for row in rows if row["state"] == "complete"]
    expected = [1 - 2 * float(row["lr"]) + int(row["seed"]) / 100 for row in complete]
    assert len(complete) == 20
    assert [float(row["loss"]) for row in complete] == pytest.approx(expected, abs=1e-6)


class TestOnSharedRaySession:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def start_ray(cls):
        with RaySession(local=True) as session:
            session.start()
            yield

    def test_hung_trial_does_not_block_queued_trials(self, tmp_path):
        def train(config, seed):
            # The fifth trial to start is in a packed population. It waits for all the others.
            (tmp_path / f"started-{config['x']}").touch()
            is_blocked = len(list(tmp_path.glob("started-*"))) >= 5 and not os.system(
                f"mkdir {tmp_path}/blocked 2>/dev/null"
            )
            while is_blocked and len(list(tmp_path.glob("started-*"))) < 24:
                time.sleep(0.1)
            return {"score": config["x"]}

        space = {"x": tune.grid_search(range(24))}
        options = {"seeds": 1, "confirm_seeds": 0}
        sweep = Sweep(
            name="s", trainable=train, space=space, maximize="score", trial_timeout=60, **options
        )
        assert len(sweep.run(tmp_path).ranked) == 24

    def test_sticky_error_hang_and_invalid_config_each_fail_one_trial_of_a_population(
        self, tmp_path
    ):
        class FusedTrainer(Trainer):
            is_poisoned = False

            def members_at_once(self, device):
                return 12

            def resolve(self, settings):
                if (settings.get("x"), settings.get("y")) == (3, 1):
                    raise BadInput("x=3 needs y=0.")
                return {**settings, "total": settings.get("x", 0) * settings.get("y", 0)}

            def train(self, members, device):
                points = [(config["x"], config["y"]) for config, _ in members]
                self.is_poisoned |= (1, 1) in points
                if self.is_poisoned:
                    raise RuntimeError("CUDA error: device-side assert triggered")
                if (2, 1) in points:
                    time.sleep(600)
                return [Outcome({"score": config["total"]}) for config, _ in members]

        space = {"x": tune.grid_search(range(8)), "y": tune.grid_search([0, 1])}
        options = {"seeds": 1, "confirm_seeds": 0, "trial_timeout": 2}
        sweep = Sweep(name="s", trainable=FusedTrainer(), space=space, maximize="score", **options)
        results = sweep.run(tmp_path)

        failures = {
            record.params["x"]: record.failure for record in results.search if record.failure
        }
        assert {x: failure.kind for x, failure in failures.items()} == {
            1: "raised",
            2: "timed_out",
            3: "raised",
        }
        assert failures[3].headline == "x=3 needs y=0."
        table = results.table.query("state == 'complete'")
        assert len(table) == 13
        assert list(table["score"]) == list(table["total"]) == list(table["x"] * table["y"])

    def test_generator_seeds_are_isolated_and_exhausted_generator_is_not_pruned(self, tmp_path):
        history = []

        def train(config, seed):
            random.seed(seed)
            for _ in range(41):
                history.append(random.random())
                yield {"draw": history[-1]}
            yield {"score": config["x"], "history": sum(history)}

        results = Sweep(
            name="s",
            trainable=train,
            space={"x": tune.uniform(0, 1)},
            starting_points=[{"x": x / 10} for x in range(9, 0, -1)],
            steps=100,
            maximize="score",
            trials=9,
            seeds=2,
            confirm_seeds=0,
        ).run(tmp_path)

        assert [record.state for record in results.search] == ["complete"] * 9
        for seed in 0, 1:
            generator = random.Random(seed)
            expected = sum(generator.random() for _ in range(41))
            assert {record.seeds[seed]["history"] for record in results.search} == {expected}

    def test_incompatible_checkpoint_restarts_the_trial_in_a_new_process(self, tmp_path):
        attempts = []

        def train(config, seed, checkpoint):
            attempts.append(checkpoint)
            assert checkpoint is None
            for step in range(10):
                if step == 5 and not (tmp_path / "killed").exists():
                    (tmp_path / "killed").touch()
                    os.kill(os.getpid(), 9)
                yield {"attempts": len(attempts), "step": step, "checkpoint": step}

        sweep = Sweep(name="s", trainable=train, space={}, steps=10, maximize="step", seeds=1)
        results = sweep.run(tmp_path)
        assert results.best.seeds == {0: {"attempts": 1, "step": 9}}
        assert list(results.details(0).curves[0]["step"]) == list(range(10))
