"""Each test runs a script twice in this process, up to the point where its sweep would start."""

import importlib
import json
import linecache
import logging
import os
import random
import runpy
import subprocess
import sys
from functools import partial
from textwrap import dedent

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch

from sweeps import Sweep
from sweeps.engine.storage.fingerprint import collector, compute_fingerprint, describe_code_changes
from sweeps.planning import make_plan
from trainables.function import FunctionTrainer

HEADER = """\
import argparse, dataclasses, functools, json, os, sys, tempfile, time, uuid
from functools import partial
from pathlib import Path
import gymnasium, numpy as np, torch
from ray import tune
from sweeps import Sweep
from trainables import BGWM, Outcome, Trainer
SPACE = {"x": tune.uniform(0, 1)}
"""
SWEEP = '\nSweep(name="test", trainable=train, space=SPACE, maximize="score").run()\n'
ENVIRONMENT = """
class Line(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-9, 9, (2,))
    action_space = gymnasium.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        return np.zeros(2, "float32"), {}
    def step(self, action):
        return np.ones(2, "float32"), 1.5, False, False, {}
"""


def make_script(setup, expression="1"):
    """Return a script in which `train` returns `expression`."""
    function = f'\ndef train(config, seed):\n    return {{"score": {expression}}}\n'
    return dedent(setup) + function + SWEEP


@pytest.fixture
def fingerprints(monkeypatch):
    """Make `Sweep.run` record its fingerprint instead of training."""
    recorded = []

    def record_fingerprint(sweep):
        recorded.append(compute_fingerprint(make_plan(sweep).trainer))

    def raise_suppressed_error(*args, **kwargs):
        raise

    monkeypatch.setattr(Sweep, "run", record_fingerprint)
    monkeypatch.setattr(logging.getLogger(collector.__name__), "debug", raise_suppressed_error)
    return recorded


@pytest.fixture
def run_script(tmp_path, monkeypatch, fingerprints):
    """Each run has its own project directory, so every test also covers a moved project."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def execute_script(script, files=None, argv=()):
        directory = tmp_path / f"project_{len(fingerprints)}"
        for name, content in {"script.py": HEADER + dedent(script), **(files or {})}.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(dedent(content))
        registered_ids = set(gymnasium.registry)
        random_state = torch.get_rng_state()
        with monkeypatch.context() as patch:
            patch.chdir(directory)
            patch.syspath_prepend(directory)
            patch.setattr(sys, "argv", ["script.py", *argv])
            torch.seed()
            try:
                runpy.run_path(str(directory / "script.py"), run_name="__main__")
            finally:
                torch.set_default_dtype(torch.float32)
                torch.set_rng_state(random_state)
                for env_id in gymnasium.registry.keys() - registered_ids:
                    del gymnasium.registry[env_id]
                for name in files or ():
                    sys.modules.pop(name.removesuffix(".py").replace("/", "."), None)
                    sys.modules.pop(name.partition("/")[0], None)
                importlib.invalidate_caches()
        return fingerprints[-1]

    return execute_script


@pytest.fixture
def describe_edit(run_script):
    """Check that the script matches itself, then describe a replacement in all of its files."""

    def describe_replacement(script, old, new, files=None):
        files = files or {}
        assert old in script + "".join(files.values())
        stored = run_script(script, files)
        assert describe_code_changes(stored, run_script(script, files)) == []
        edited_files = {name: content.replace(old, new) for name, content in files.items()}
        return describe_code_changes(stored, run_script(script.replace(old, new), edited_files))

    return describe_replacement


# In each script, 111 is replaced with 222.
CHANGES = {
    "function train": make_script("", "111"),
    "constant PEAK": make_script("OFFSET, PEAK = 1, 111", "OFFSET + PEAK"),
    "function inner": make_script(
        "def inner(): return 111\ndef outer(): return inner()", "outer()"
    ),
    "function <lambda>": make_script(
        "ACTIVATIONS = {'a': lambda: 1, 'b': lambda: 111}", "ACTIVATIONS"
    ),
    "function cached": make_script("@functools.cache\ndef cached(): return 111", "cached()"),
    "function decorated": make_script(
        "@torch.no_grad()\ndef decorated(): return 111", "decorated()"
    ),
    "function Base.get": make_script(
        "class Base:\n  def get(self): return 111\nclass Model(Base): pass", "Model().get()"
    ),
    "function Model.size": make_script(
        "class Model:\n  @property\n  def size(self): return 111", "Model().size"
    ),
    "function Model.width": make_script(
        "class Model:\n  @functools.cached_property\n  def width(self): return 111", "Model().width"
    ),
    "constant DEFAULT": make_script("DEFAULT = 111\ndef get(peak=DEFAULT): return peak", "get()"),
    "closure variable peak": make_script(
        "def make(peak):\n  def get(): return peak\n  return get\nget = make(111)", "get()"
    ),
    "constant ARRAY": make_script("ARRAY = np.array([1, 111])", "ARRAY"),
    "constant TENSOR": make_script("TENSOR = torch.zeros(3)\nTENSOR[1] = 111", "TENSOR"),
    "constant SAMPLES": make_script(
        "SAMPLES = np.random.default_rng(111).normal(size=3)", "SAMPLES"
    ),
    "constant WIDTH": make_script("WIDTH = 111\nmodel = torch.nn.Linear(WIDTH, 1)", "model"),
    "constant model": make_script(
        "model = torch.nn.Linear(1, 1)\ntorch.nn.init.constant_(model.weight, 111)", "model"
    ),
    "constant SCALE": make_script(
        "SCALE = 0\ndef change(scale):\n  global SCALE\n  SCALE = scale\nchange(111)", "SCALE"
    ),
    "constant settings.peak": make_script(
        """
        @dataclasses.dataclass
        class Settings:
            peak: float
        settings = Settings(111)
        settings.start = time.time()
        """,
        "settings.peak + settings.start",
    ),
    "top-level set-up": make_script("torch.manual_seed(111)"),
    "function setup": make_script("def setup():\n  torch.manual_seed(111)\nsetup()"),
    "function Line.step": make_script(
        ENVIRONMENT.replace("1.5", "111") + "gymnasium.register('Line-v0', Line)",
        "gymnasium.make(config['env'])",
    ),
    "partial argument peak": """
def score(config, seed, peak, start, model): return {"score": peak}
train = partial(partial(score, peak=111), start=time.time(), model=torch.nn.Linear(1, 1))
"""
    + SWEEP,
    "attribute Objective.peak": """
class Objective:
    def __init__(self, peak):
        self.peak = peak
        self.start, self.call_count = time.time(), 0
    def score(self, config, seed):
        self.call_count += 1
        return {"score": self.peak + self.start}
train = Objective(111).score
"""
    + SWEEP,
    "attribute Custom.data": """
class Custom(Trainer):
    def __init__(self, data, noise):
        self.data = data
        self.noise = noise
        self.model = torch.nn.Linear(1, 1)
    def train(self, members, device): return [Outcome({"score": self.data + self.noise})]
train = Custom(np.array([111]), np.random.randn(3))
"""
    + SWEEP,
    "function slowness": """
def slowness(step): return 111 * step.latent.mean()
Sweep(name="test", trainable=BGWM(slowness=slowness), space={"beta": tune.uniform(0, 1)}).run()
""",
    "function Line.reset": ENVIRONMENT.replace("np.zeros(2", "0.001 * 111 + np.zeros(2")
    + """
gymnasium.register("Line-v0", Line)
Sweep(name="test", trainable="bgwm", space={"domain": "Line-v0", "beta": tune.uniform(0, 1)}).run()
""",
    "function Slow.losses": """
from typing import Literal
from core.factored.config import FactoredConfig
from core.factored.representations import Representation
from trainables import Factored
class Config(FactoredConfig):
    method: Literal["pixels", "slow"] = "slow"
    slowness: float = 0.01
class Slow(Representation):
    def losses(self, batch): return {"change": (111, batch.after.mean())}
space = {"slowness": tune.uniform(0, 1)}
Sweep(name="test", trainable=Factored(Config, slow=Slow), space=space).run()
""",
}


@pytest.mark.parametrize("unit", CHANGES)
def test_change_names_only_the_changed_unit(describe_edit, unit):
    assert describe_edit(CHANGES[unit], "111", "222") == [f"{unit} changed"]


IRRELEVANT_EDITS = {
    "comment": make_script("# 111"),
    "docstring": make_script('class Model:\n  "111"\n  def get(self):\n    "111"', "Model()"),
    "unrelated function": make_script("def plot(): return 111"),
    "print": make_script("model = torch.nn.Linear(1, 1)\nprint(model, 111)", "model"),
    "analysis": make_script("X = np.random.randn(3)", "X") + "X = X * 111\nnp.random.seed(111)",
    "sweep arguments": make_script("PEAK, TRIALS = 1, 111", "PEAK").replace(
        "space=", "trials=TRIALS, confirm_seeds=111, space="
    ),
    "sweep argument in a dict": make_script("CFG = {'peak': 1, 'n': 111}", "CFG['peak']").replace(
        "space=", "trials=CFG['n'], space="
    ),
    "logging": make_script("import logging\nlogging.getLogger('unused').setLevel(111)"),
    "unused function that mutates": make_script(
        "model = torch.nn.Linear(1, 1)\ndef reset(): model.bias.data.fill_(111)", "model"
    ),
    "machine setting": make_script("torch.set_printoptions(linewidth=111)"),
    "direct call": """
CACHE, call_count = {}, 0
def train(config, seed):
    global call_count
    call_count += 1
    torch.manual_seed(seed)
    return {"score": CACHE.setdefault(config["x"], time.time())}
for _ in range(111):
    train({"x": 111}, 111)
"""
    + SWEEP,
}


@pytest.mark.parametrize("kind", IRRELEVANT_EDITS)
def test_irrelevant_edit_is_not_a_change(describe_edit, kind):
    assert describe_edit(IRRELEVANT_EDITS[kind], "111", "222") == []


def test_formatting_is_not_a_change(run_script):
    compact = "def train(config, seed): return {'score':max(1,0x2)}" + SWEEP
    expanded = '\n\ndef train(config, seed):\n  return {\n"score": (max(1, 2)),\n}' + SWEEP
    assert describe_code_changes(run_script(compact), run_script(expanded)) == []


@pytest.mark.parametrize(
    "setup",
    [
        "value = torch.nn.Linear(2, 2)",
        "value = torch.nn.Linear(2, 2).weight.detach().numpy()",
        "noise = np.random.randn(3)\nvalue = float(noise[0]) + 1",
        "value = np.arange(99)\nnp.random.shuffle(value)",
        "def load_data(): return np.loadtxt('data.txt') + np.random.rand()\nvalue = load_data()",
        "value = {'peak': 1, 'start': time.time()}",
        "value = f'run-{uuid.uuid4()}'",
        "value = os.environ.get('LATENTSWEEP_TEST_UNSET', uuid.uuid4().hex)",
        "value = Path(tempfile.mkdtemp(dir='.')) / 'log.txt'",
        "value = Path(__file__).parent",
        "value = os.getcwd(), Path.cwd()",
        "value = Path.cwd()",
        "value = os.environ['PYTHONPATH']",
        "value = 'cpu'\nif torch.cuda.is_available():\n  value = 'cuda'",
        "from helper import START as value",
        "from helper import *\nvalue = START",
        "value = list({'a', 'b'}), sys.argv[0]",
        "def make(noise): return lambda: noise\nvalue = make(np.random.randn(3))",
        "import helper\nhelper.SCALE = time.time()\nvalue = helper.get",
        "class value:\n  start = time.time()",
        "class Run:\n  def __init__(self): self.start = time.time()\nvalue = Run()",
        "parser = argparse.ArgumentParser()\n"
        "parser.add_argument('--run-id', default=uuid.uuid4().hex)\n"
        "args = parser.parse_args()\nvalue = lambda: args.run_id",
    ],
)
def test_unchanged_script_with_irreproducible_value_matches(run_script, monkeypatch, setup):
    helper = "import time\nSTART = time.time()\nSCALE = 1\ndef get(): return SCALE"
    files = {"helper.py": helper, "data.txt": "1 2"}
    results = []
    for has_gpu in False, True:
        monkeypatch.setattr(torch.cuda, "is_available", lambda has_gpu=has_gpu: has_gpu)
        monkeypatch.setenv("PYTHONPATH", str(has_gpu))
        results.append(run_script(make_script(setup, "value"), files))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "script",
    [
        make_script("import model.network", "model.network.get()"),
        make_script("from model.network import get", "get()"),
        make_script("def get():\n  from model import network\n  return network.get()", "get()"),
        make_script(
            "import importlib\nnet = importlib.import_module('model.network')", "net.get()"
        ),
        make_script(
            "gymnasium.register('Line-v0', 'model.network:get')", "gymnasium.make('Line-v0')"
        ),
    ],
)
def test_transitively_imported_module_is_a_unit(describe_edit, script):
    files = {
        "model/network.py": "def get():\n  from .layers import size\n  return size()",
        "model/layers.py": "def size(): return 111  # 333\nif __name__ == '__main__': print(333)",
    }
    assert describe_edit(script, "111", "222", files) == ["module model.layers changed"]
    assert describe_edit(script, "333", "444", files) == []


def test_lazy_import_is_not_executed_and_matches_once_imported(run_script):
    files = {"helper.py": "open('imported', 'w').close()\nSCALE = 2"}
    setup = "def get():\n  import helper\n  return helper.SCALE\n"
    stored = run_script(make_script(setup, "get()") + "assert not Path('imported').exists()", files)
    assert "module helper" in stored
    current = run_script(make_script(setup + "get()", "get()"), files)
    assert describe_code_changes(stored, current) == []


@pytest.mark.parametrize(
    ("setup", "old", "new"),
    [
        ("import helper\nhelper.SCALE = 111", "111", "222"),
        ("import helper\nhelper.set_scale(111)", "111", "222"),
        ("import helper\ntorch.set_default_dtype(torch.float32)", "float32", "float64"),
        ("import helper\n# torch.manual_seed(0)", "# ", ""),
        ("import helper\nfrom math import sin as f\nhelper.SCALE = f(1)", "sin", "cos"),
    ],
)
def test_setup_statement_is_a_change(describe_edit, setup, old, new):
    helper = "SCALE = 1\ndef get(): return SCALE\ndef set_scale(x):\n  global SCALE\n  SCALE = x"
    assert describe_edit(make_script(setup, "helper.get()"), old, new, {"helper.py": helper})


@pytest.mark.parametrize(
    "setup",
    [
        "value = np.loadtxt(Path(__file__).parent / 'data.txt')",
        "with open('data.txt') as file:\n  value = json.load(file)",
    ],
)
def test_loaded_data_is_a_change(describe_edit, setup):
    changes = describe_edit(make_script(setup, "value"), "111", "222", {"data.txt": "111"})
    assert changes == ["constant value changed"]


@pytest.mark.parametrize(
    "setup",
    [
        "value = float(sys.argv[1])",
        "value = float(os.environ['PEAK'])",
        "value = torch.nn.Linear(int(os.getenv('PEAK')), 1)",
        "torch.manual_seed(int(sys.argv[1]))\nvalue = 1",
        "from helper import PEAK as value",
        "import helper\ndef value(): return helper.PEAK",
        "def value(): return os.environ['PEAK']",
    ],
)
def test_command_line_or_environment_value_is_a_change(run_script, monkeypatch, setup):
    files = {"helper.py": "import os\nPEAK = float(os.environ['PEAK'])"}
    results = []
    for peak in "1", "1", "2":
        monkeypatch.setenv("PEAK", peak)
        results.append(run_script(make_script(setup, "value"), files, [peak]))
    assert describe_code_changes(results[0], results[1]) == []
    assert describe_code_changes(results[0], results[2])


@pytest.mark.parametrize("trainable", ["train", "partial(score, options=args)"])
def test_only_used_command_line_options_are_digested(run_script, trainable):
    script = f"""
    def score(config, seed, options): return {{"score": options.peak}}
    def main():
        parser = argparse.ArgumentParser()
        for name in "--peak", "--width", "--trials":
            parser.add_argument(name, type=int, default=5)
        args = parser.parse_args()
        torch.manual_seed(args.width)
        def train(config, seed): return score(config, seed, args)
        common = dict(name="test", space=SPACE, maximize="score")
        Sweep(trainable={trainable}, trials=args.trials, **common).run()
    if __name__ == "__main__":
        main()
    """
    stored = run_script(script)
    assert describe_code_changes(stored, run_script(script, argv=["--trials=9"])) == []
    for name in "peak", "width":
        (change,) = describe_code_changes(stored, run_script(script, argv=[f"--{name}=9"]))
        assert change.endswith(f".{name} changed")


def test_two_partials_in_one_script_differ(run_script, fingerprints):
    run_script("""
    def train_ppo(config, seed, data): return {"score": 1}
    def train_sac(config, seed, data): return {"score": 2}
    common = dict(name="test", space=SPACE, maximize="score")
    sweep = Sweep(trainable=partial(train_ppo, data="hopper"), **common)
    sweep.run()
    sweep.run()
    Sweep(trainable=partial(train_sac, data="walker"), **common).run()
    """)
    assert fingerprints[0] == fingerprints[1]
    assert describe_code_changes(fingerprints[0], fingerprints[2]) == [
        "partial argument data changed",
        "trainable changed",
        "function train_sac was added",
        "function train_ppo was removed",
    ]


def test_notebook_uses_the_latest_version_of_each_cell(fingerprints, monkeypatch):
    namespace = {"__name__": "__main__", "_ih": []}

    def run_cells(*cells):
        for cell in cells:
            filename = f"<ipython-input-{len(namespace['_ih'])}>"
            namespace["_ih"].append(cell)
            entry = len(cell), None, cell.splitlines(keepends=True), filename
            monkeypatch.setitem(linecache.cache, filename, entry)
            exec(compile(cell, filename, "exec"), namespace)
        return fingerprints[-1]

    setup = "import random\nrandom.seed(1)\nmodel = torch.nn.Linear(1, 1)\nSTART = time.time()"
    function = "def train(config, seed):\n  return {'score': model(START)}"
    random_state = random.getstate()
    stored = run_cells(HEADER, setup, function, SWEEP)
    assert describe_code_changes(stored, run_cells(setup.replace("1", "2"), SWEEP)) == [
        "constant model changed",
        "top-level set-up changed",
    ]
    assert describe_code_changes(stored, run_cells(setup, "\n\n" + function, SWEEP)) == []
    changes = describe_code_changes(stored, run_cells(function.replace("START", "-START"), SWEEP))
    assert changes == ["function train changed"]
    random.setstate(random_state)


@pytest.mark.parametrize("has_source", [True, False])
def test_fingerprint_is_independent_of_the_hash_seed(tmp_path, has_source):
    script = dedent(f"""
    import json
    from sweeps.engine.storage.fingerprint import compute_fingerprint
    NAMES = set("abcd")
    ORDER = {"list" if has_source else "sorted"}(NAMES)
    PEAK = 111
    def train(config, seed):
        "Docstring 333."
        return PEAK + 111 if config in {{"e", "f", "g"}} else (NAMES, ORDER)
    print(json.dumps(compute_fingerprint(train)))
    """)

    def run_python(source, hash_seed):
        path = tmp_path / "script.py"
        path.write_text(source)
        command = [sys.executable, path] if has_source else [sys.executable, "-c", source]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return json.loads(subprocess.check_output(command, env=environment))

    stored = run_python(script, "1")
    assert describe_code_changes(stored, run_python("\n" + script.replace("333", "4"), "2")) == []
    changes = describe_code_changes(stored, run_python(script.replace("111", "222"), "1"))
    assert changes == ["constant PEAK changed", "function train changed"]


def test_temporary_path_and_file_content_are_not_code(tmp_path):
    def compute_fingerprint_with(path):
        def train(config, seed):
            return {"score": len(path.read_text())}

        return compute_fingerprint(FunctionTrainer(train, {}))

    stored = compute_fingerprint_with(tmp_path / "calls.txt")
    (tmp_path / "calls.txt").write_text("call")
    assert "closure variable path" in stored
    assert describe_code_changes(stored, compute_fingerprint_with(tmp_path / "calls.txt")) == []


def test_unusual_objects_are_not_called_and_values_are_not_stored(fingerprints):
    accessed = []

    class Proxy:
        def __getattribute__(self, name):
            accessed.append(name)
            raise RuntimeError(name)

        def __repr__(self):
            accessed.append("repr")

    cycle, nested = [], []
    cycle.append(cycle)
    for _ in range(5000):
        nested = [nested]
    values = [Proxy(), cycle, nested, [10**5000], "\udc80", iter([1]), np.array([None, {}])]
    values += [torch.eye(2).to_sparse(), torch.empty(2, device="meta"), np.zeros((0, 2))]

    def train(config, seed, values, password):
        return {"score": 1}

    trainer = FunctionTrainer(partial(train, values=values, password="marker-value"), {})
    fingerprint = compute_fingerprint(trainer)
    assert accessed == []
    assert {"partial argument values", "partial argument password"} <= fingerprint.keys()
    assert "marker-value" not in json.dumps(fingerprint)


@pytest.mark.parametrize(
    "use",
    [
        "args = parse()\nvalue = lambda: (args.peak, args.run_id, args.start)",
        "args = parse()\ndef make(args): return np.random.rand(args.peak)\nvalue = make(args)",
        "args = parse()\nvalue = vars(args)",
        "value = Holder(parse()).get",
    ],
)
def test_options_from_a_parsing_function_are_digested(run_script, use):
    setup = """
    class Holder:
        def __init__(self, options): self.options = options
        def get(self): return self.options.peak, self.options.run_id, self.options.start
    def parse():
        parser = argparse.ArgumentParser()
        parser.add_argument("--peak", type=int, default=1)
        parser.add_argument("--run-id", default=uuid.uuid4().hex)
        args = parser.parse_args()
        args.start = time.time()
        return args
    """
    script = make_script(dedent(setup) + use, "value")
    stored = run_script(script)
    assert describe_code_changes(stored, run_script(script)) == []
    assert describe_code_changes(stored, run_script(script, argv=["--peak=2"]))


def test_setup_in_an_otherwise_unused_module_is_a_change(describe_edit):
    files = {"settings.py": "import torch\ntorch.manual_seed(111)\ndef plot(): return 333"}
    script = make_script("import settings")
    assert describe_edit(script, "111", "222", files) == ["top-level set-up changed"]
    assert describe_edit(script, "333", "444", files) == []


def test_function_that_is_edited_and_moved_to_a_module_is_a_change(run_script):
    stored = run_script(make_script("", "111"))
    files = {"model.py": "def train(config, seed): return {'score': 222}"}
    assert describe_code_changes(stored, run_script("from model import train" + SWEEP, files)) == [
        "module model was added",
        "function train was removed",
    ]


def test_generated_dataclass_methods_are_not_units(run_script):
    """They have only bytecode, which may differ between patch versions of Python."""
    setup = "@dataclasses.dataclass(frozen=True)\nclass Settings:\n  peak: float = 1"
    fingerprint = run_script(make_script(setup, "Settings()"))
    assert [name for name in fingerprint if name.startswith("function")] == ["function train"]


@pytest.mark.parametrize("option", ["data", "path"])
def test_option_with_the_name_of_an_unrelated_attribute_is_digested(run_script, option):
    setup = f"""
    sys.path.insert(0, os.path.dirname(__file__))
    parser = argparse.ArgumentParser()
    parser.add_argument("--{option}")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()
    def initialize(layer): layer.weight.data.normal_()
    """
    script = make_script(setup, f"(initialize, args.{option}, args.device)")
    stored, current = (run_script(script, argv=[f"--{option}=sets/{name}"]) for name in "ab")
    assert describe_code_changes(stored, current) == [f"constant args.{option} changed"]


def test_module_cache_that_a_direct_call_fills_is_not_a_change(run_script):
    helper = "import time\nCACHE = {}\ndef get(): return CACHE.setdefault(1, time.time())"
    script = make_script("import helper\nhelper.get()", "helper.get()")
    assert run_script(script, {"helper.py": helper}) == run_script(script, {"helper.py": helper})


def test_data_frame_is_digested_by_content():
    def compute_fingerprint_with(rows):
        table = pd.DataFrame({"name": ["a", "b"], "value": rows})
        return compute_fingerprint(FunctionTrainer(lambda config, seed: table["value"].sum(), {}))

    assert (
        describe_code_changes(compute_fingerprint_with([1, 2]), compute_fingerprint_with([1, 2]))
        == []
    )
    assert describe_code_changes(
        compute_fingerprint_with([1, 2]), compute_fingerprint_with([1, 3])
    ) == ["closure variable table changed"]
