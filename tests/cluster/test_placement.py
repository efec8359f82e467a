"""Placement of trials on a multi-node Ray cluster with logical GPUs."""

import sys

from tests.cluster.fake import start_autoscaling_cluster
from tests.support import export_rows, run_command

SCRIPT = """
import os, time
from ray import tune
from sweeps import Sweep
from trainables.protocol import Outcome, Trainer

class Probe(Trainer):
    name, defaults = "probe", {}
    trainings_per_gpu = int(os.environ["TRAININGS_PER_GPU"])

    def can_use_gpu(self):
        return os.environ["TRAININGS_PER_GPU"] != "0"

    def members_at_once(self, device):
        return 8 if device == "cuda" else 1

    def train(self, members, device):
        time.sleep(1)
        metrics = {
            "cuda": device == "cuda",
            "gpu_visible": os.environ.get("CUDA_VISIBLE_DEVICES") == "0",
            # The fake provider sets this on the nodes that it starts.
            "on_head": "RAY_OVERRIDE_NODE_ID_FOR_TESTING" not in os.environ,
            "member_count": len(members),
            "parent_pid": os.getppid(),
        }
        return [Outcome({name: float(value) for name, value in metrics.items()})] * len(members)

space = {"x": tune.grid_search(range(24))}
Sweep(name="p", trainable=Probe(), space=space, maximize="cuda", seeds=1, confirm_seeds=0).main()
"""


def test_trials_use_autoscaled_gpu_workers_and_not_the_head(tmp_path):
    (tmp_path / "probe.py").write_text(SCRIPT)
    cluster = start_autoscaling_cluster({"CPU": 2, "GPU": 0}, worker={"CPU": 3, "GPU": 1})
    with cluster as head_environment:

        def run_sweep(trainings_per_gpu):
            """Return the sweep's stderr and each metric's set of values. 0 disables the GPU."""
            name = str(trainings_per_gpu)
            environment = head_environment | {"TRAININGS_PER_GPU": name}
            result = run_command(
                sys.executable, "probe.py", "--name", name, cwd=tmp_path, env=environment
            )
            rows = export_rows(name, tmp_path)
            metrics = list(rows[0])[4:]
            return result.stderr, {key: {float(row[key]) for row in rows} for key in metrics}

        stderr, exclusive = run_sweep(trainings_per_gpu=1)
        assert "Running 1 on the Ray cluster at" in stderr.splitlines()[0]
        assert "Workers: 0 now and up to 1, each with 1 CPU and 1 GPU" in stderr
        assert exclusive["cuda"] == exclusive["gpu_visible"] == {1}
        assert exclusive["on_head"] == {0}
        assert max(exclusive["member_count"]) == 8
        assert len(exclusive["parent_pid"]) == 1

        stderr, shared = run_sweep(trainings_per_gpu=8)
        assert "Workers: 3, each with 1 CPU and 0.33 GPU" in stderr
        assert shared["cuda"] == shared["gpu_visible"] == {1}
        assert len(shared["parent_pid"]) > 1

        _, cpu_only = run_sweep(trainings_per_gpu=0)
        assert cpu_only["cuda"] == cpu_only["gpu_visible"] == cpu_only["on_head"] == {0}
