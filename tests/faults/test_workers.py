"""Workers that run out of memory, or whose resources the cluster cannot provide."""

import os
from dataclasses import replace

import optuna
import pytest
from ray import tune

from analysis.tracking.locations import build_sqlite_uri
from sweeps import Sweep
from sweeps.engine.execution.ray_session import RaySession
from tests.cluster.fake import start_autoscaling_cluster
from tests.fixtures import slow_sweep
from tests.support import get_mlflow_runs, run_command
from trainables.errors import BadInput
from trainables.protocol import Outcome, Trainer

GRID_OPTIONS = {
    "space": {"x": tune.grid_search(range(40))},
    "maximize": "score",
    "confirm_seeds": 0,
}


class TestOnSharedRaySession:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def ray_session(cls):
        with RaySession(local=True) as session:
            session.start()
            yield

    def test_populations_shrink_until_they_fit_in_memory(self, tmp_path):
        class MemoryLimitedTrainer(Trainer):
            name = "memory_limited"
            defaults = {}  # noqa: RUF012

            def members_at_once(self, device):
                return 24

            def train(self, members, device):
                max_member_count = 1 if members[0].config["x"] == 7 else 4
                if len(members) > max_member_count:
                    bytearray(1 << 60)  # raises MemoryError
                return [Outcome({"score": member.config["x"]}) for member in members]

        results = Sweep(name="m", trainable=MemoryLimitedTrainer(), seeds=2, **GRID_OPTIONS).run(
            tmp_path
        )
        assert sorted(results.ranked["score"]) == list(range(40))

    def test_rerun_retries_a_lost_trial_but_not_one_that_raised(self, tmp_path):
        def train(config, seed):
            if config["x"] == 39 and not (tmp_path / "more memory").exists():
                bytearray(1 << 60)  # raises MemoryError
            if config["x"] == 5:
                raise ValueError("x=5 always fails")
            return {"score": config["x"], "process": os.getpid()}

        sweep = Sweep(name="m", trainable=train, seeds=1, **GRID_OPTIONS | {"confirm_seeds": 2})
        first = sweep.run(tmp_path)
        failures = {record.params["x"]: record.failure for record in first.search if record.failure}
        assert {x: failure.kind for x, failure in failures.items()} == {5: "raised", 39: "lost"}
        assert failures[39].headline == "Its worker died 3 times. MemoryError"

        (tmp_path / "more memory").touch()
        second = sweep.run(tmp_path)
        retried = [record for record in second.search if record not in first.search]
        assert [record.params["x"] for record in retried] == [39]
        assert (second.best.params, second.best.stage) == ({"x": 39}, "confirm")
        statuses = [child.info.status for child in get_mlflow_runs(tmp_path, "m")[2]]
        assert sorted(statuses) == ["FAILED"] + ["FINISHED"] * 39
        study = optuna.load_study(
            study_name="search", storage=build_sqlite_uri(tmp_path / "results/m/study.db")
        )
        assert (study.best_value, len(study.trials)) == (39, 40)

    def test_cpu_request_larger_than_every_node_raises_bad_input(self, tmp_path):
        sweep = Sweep(name="big", trainable=lambda config, seed: {}, **GRID_OPTIONS)
        with pytest.raises(BadInput, match="No node has the 1000 CPUs"):
            replace(sweep, cpus=1000).run(tmp_path)


def test_driver_waits_for_autoscaling_unless_no_node_type_fits(tmp_path):
    command = slow_sweep.build_command(tmp_path, "--trials", 4, "--confirm-seeds", 0)
    script = tmp_path / "slow.py"
    with start_autoscaling_cluster({"CPU": 0}, worker={"CPU": 2}) as environment:
        script.write_text(slow_sweep.SCRIPT.replace("maximize=", "cpus=3, maximize="))
        stderr = run_command(*command, cwd=tmp_path, env=environment, status=2).stderr
        assert "none can be added" in stderr

        script.write_text(slow_sweep.SCRIPT)
        stderr = run_command(*command, cwd=tmp_path, env=environment).stderr
    assert "Workers: 0 now and up to 2" in stderr and "Waiting for the cluster" in stderr
    slow_sweep.audit_store(tmp_path, 4)
