"""A call behaves like a direct call in a new run of the script, with either kind of template."""

import json
import os
import sys
from textwrap import dedent

import pytest

from tests.support import ROOT, run_command

pytestmark = pytest.mark.parametrize("mode", ["fork", "snapshot"])

HELPER_MODULE = """
from pathlib import Path
from types import SimpleNamespace

SCALE, OPTIONS, settings, _offset = 1, {"width": 1}, SimpleNamespace(depth=1), 0
call_count = 0
Path("rows.txt").write_text("1\\n2\\n3\\n")
ROWS = open("rows.txt", "rb", 0)
LOG = open("log.txt", "a")

class Limits:
    steps = 1

def set_offset(offset):
    global _offset
    _offset = offset

def describe_state():
    return dict(scale=SCALE, width=OPTIONS["width"], depth=settings.depth, steps=Limits.steps, offset=_offset)
"""  # noqa: E501


def run_script(directory, mode, source):
    header = "from tests.trainables.isolation.support import write_results\n"
    (directory / "script.py").write_text(header + dedent(source))
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    run_command(sys.executable, "script.py", mode, cwd=directory, env=environment)
    return json.loads((directory / "results.json").read_text())


def test_modules_keep_the_scripts_changes_and_none_of_another_call(tmp_path, mode):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/helper.py").write_text(HELPER_MODULE)
    results = run_script(
        tmp_path,
        mode,
        """
        import atexit, math, os, sys, warnings
        import numpy as np
        sys.path.insert(0, "src")
        import helper
        from helper import settings

        print("top level", file=open("effects.txt", "a"))
        atexit.register(lambda: print("exit", file=open("effects.txt", "a")))
        helper.SCALE = helper.Limits.steps = settings.depth = 2
        helper.OPTIONS.update(width=2)
        helper.set_offset(2)
        math.answer = lambda: 2
        os.environ["ANSWER"] = "2"
        np.seterr(divide="raise")
        warnings.simplefilter("error", UserWarning)
        HISTORY = []

        def train(config, seed):
            HISTORY.append(seed)
            helper.call_count += 1
            helper.LOG.write("call\\n")
            try:
                warnings.warn("is an error")
            except UserWarning:
                state = helper.describe_state()
            state |= {"patch": math.answer(), "variable": int(os.environ["ANSWER"])}
            os.environ["ANSWER"], helper.OPTIONS["width"] = "9", 9
            counts = {"history": len(HISTORY), "calls": helper.call_count}
            flags = {"row": int(helper.ROWS.readline()), "raises": np.geterr()["divide"] == "raise"}
            return state | counts | flags

        write_results(train, [{}] * 3)
        """,
    )
    changed = "scale", "width", "depth", "steps", "offset", "patch", "variable"
    expected = dict.fromkeys(changed, 2) | dict.fromkeys(["history", "calls", "row", "raises"], 1)
    assert results == [expected] * 3
    assert (tmp_path / "effects.txt").read_text() == "top level\nexit\n"
    assert (tmp_path / "log.txt").read_text() == "call\n" * 3


def test_torch_and_gymnasium_setup_holds_and_the_scripts_model_is_reset(tmp_path, mode):
    first, second = run_script(
        tmp_path,
        mode,
        """
        import json, multiprocessing, random
        import gymnasium, minigrid, numpy as np, torch
        from gymnasium.envs.classic_control import CartPoleEnv

        class Pole(CartPoleEnv):
            pass

        class Squares(torch.utils.data.Dataset):
            def __len__(self):
                return 4

            def __getitem__(self, index):
                return index**2

        def multiply(size):
            return (torch.ones(size, size) @ torch.ones(size, size)).mean().item()

        torch.set_default_dtype(torch.float64)
        torch.backends.cudnn.benchmark = True
        torch.set_num_threads(2)
        multiply(300)  # starts OpenMP's threads
        gymnasium.register("Pole-v0", "__main__:Pole", max_episode_steps=20)
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        MODEL = torch.nn.Linear(2, 1)

        def train(config, seed):
            gymnasium.make("MiniGrid-Empty-5x5-v0")
            MODEL.bias.data += 1
            metrics = {
                "draw": random.random() + np.random.rand() + torch.rand(()).item(),
                "bias": MODEL.bias.item(),
                "float_size": torch.zeros(1).element_size(),
                "benchmark": torch.backends.cudnn.benchmark,
                "max_steps": gymnasium.make("Pole-v0").spec.max_episode_steps,
                "product": multiply(300),
            }
            if config:
                loader = torch.utils.data.DataLoader(Squares(), batch_size=4, num_workers=1)
                assert next(iter(loader)).sum() == 14
                with multiprocessing.Pool(1) as pool:
                    assert pool.map(multiply, [300]) == [300]
            return metrics

        write_results(train, [{"subprocesses": True}, {}], thread_count=2)
        with open("direct.json", "w") as file:
            json.dump(train({}, 0), file)
        """,
    )
    assert first == second == json.loads((tmp_path / "direct.json").read_text())
    assert (first["float_size"], first["benchmark"], first["max_steps"]) == (8, True, 20)


def test_library_settings_hold_if_their_statements_ran_before_the_sweep(tmp_path, mode):
    results = run_script(
        tmp_path,
        mode,
        """
        import numpy as np
        from numpy import set_printoptions

        PRECISION, IS_WIDE = 3, False
        np.set_printoptions(precision=PRECISION)
        if IS_WIDE:
            np.set_printoptions(linewidth=200)
        else:
            set_printoptions(edgeitems=5)

        def train(config, seed):
            options = np.get_printoptions()
            return {name: options[name] for name in ("precision", "linewidth", "edgeitems")}

        write_results(train, [{}])
        np.set_printoptions(precision=1)
        """,
    )
    assert results == [{"precision": 3, "linewidth": 75, "edgeitems": 5}]


def test_unseeded_generators_differ_between_calls(tmp_path, mode):
    results = run_script(
        tmp_path,
        mode,
        """
        import random
        import numpy as np

        def train(config, seed):
            import sys
            was_preloaded = "torch" in sys.modules
            import torch
            draws = {"a": random.random(), "b": np.random.rand(), "c": torch.rand(())}
            return draws | {"was_preloaded": was_preloaded}

        write_results(train, [{}] * 3)
        """,
    )
    assert [len({metrics[name] for metrics in results}) for name in "abc"] == [3, 3, 3]
    assert [metrics["was_preloaded"] for metrics in results] == [False, True, True]


SPAWNING_SCRIPT = """
import multiprocessing

print("top level", file=open("effects.txt", "a"))

def negate(value):
    return -value

def train(config, seed):
    with multiprocessing.get_context(config["method"]).Pool(1) as pool:
        return {"value": pool.apply(negate if config["needs_script"] else abs, [-3])}
"""


def test_spawned_pool_imports_a_guarded_script(tmp_path, mode):
    configs = [{"method": "spawn", "needs_script": True}]
    footer = f"if __name__ == '__main__':\n write_results(train, {configs})"
    assert run_script(tmp_path, mode, SPAWNING_SCRIPT + footer) == [{"value": 3}]


def test_spawned_pool_never_runs_an_unguarded_script(tmp_path, mode):
    configs = [
        {"method": method, "needs_script": needs_script}
        for needs_script in (False, True)
        for method in ("spawn", "forkserver")
    ]
    results = run_script(tmp_path, mode, f"{SPAWNING_SCRIPT}write_results(train, {configs})")
    assert results[:2] == [{"value": 3}] * 2
    assert all('`if __name__ == "__main__":`' in error for error in results[2:])
    assert (tmp_path / "effects.txt").read_text() == "top level\n"
