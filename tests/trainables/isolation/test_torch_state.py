"""CUDA's state ends with each call, and built-in models ignore a script's torch defaults."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch

from tests.trainables.isolation.support import call_function, open_template
from trainables import BGWM, Member

ROOT = Path(__file__).resolve().parents[3]
requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

STICKY_ERROR_SCRIPT = """
import sys
import torch
from tests.trainables.isolation.support import write_results
from trainables.isolation.fork_safety import is_fork_safe

WEIGHTS = torch.ones(4, device=sys.argv[2])
assert is_fork_safe() == (sys.argv[2] == "cpu")

def train(config, seed):
    weights = WEIGHTS.cuda().requires_grad_()
    torch.optim.Adam([weights])  # its first use imports modules, which the template then preloads
    return {"score": weights[torch.tensor([config["index"]], device="cuda")].item()}

write_results(train, [{"index": index} for index in (0, 9, 0)])
"""


@pytest.mark.gpu
@requires_cuda
@pytest.mark.parametrize(
    ("mode", "script_device"), [("fork", "cpu"), ("snapshot", "cpu"), ("snapshot", "cuda")]
)
def test_device_side_assert_does_not_affect_the_next_call(tmp_path, mode, script_device):
    (tmp_path / "script.py").write_text(STICKY_ERROR_SCRIPT)
    search_path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "script.py", mode, script_device]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": search_path}, check=True)
    before, error, after = json.loads((tmp_path / "results.json").read_text())
    assert before == after == {"score": 1}
    assert "device-side assert" in error


def test_built_in_model_ignores_the_scripts_torch_defaults():
    trainer = BGWM()
    config = trainer.resolve({"epochs": 1, "trajectories": 10})
    (expected,) = trainer.train([Member(config, 0)], "cpu")
    with ExitStack() as stack, torch.no_grad():
        torch.set_default_dtype(torch.float64)
        stack.callback(torch.set_default_dtype, torch.float32)
        metrics = call_function(open_template(stack, "snapshot", trainer), config)
    assert metrics == pytest.approx(expected.metrics, abs=1e-4)
