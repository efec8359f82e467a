import sys
from types import ModuleType

import pytest

from analysis.report.reproduction import format_trial_command
from analysis.schema import TrialRecord
from sweeps.planning import make_plan

SCRIPT = """
from functools import partial
from sweeps import Sweep

calls = []
DATA = list(range(10_000))

def train(config, seed, data=None, api_token=None):
    calls.append((config, seed, data, api_token))

def train_on(data, config, rng_seed):
    train(config, rng_seed, data)

def generate(config, seed, checkpoint):
    yield train(config, seed)

class Model:
    def __call__(self, config, seed):
        train(config, seed)

    def fit(self, config, seed):
        train(config, seed)

model = Model()
named_partial = partial(train, data="Marker-1")
"""


def plan_script(monkeypatch, expression, sweep_name=None):
    """Run SCRIPT as __main__, and return it with a Sweep of `expression` and its printed call."""
    main = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)
    exec(SCRIPT, vars(main))
    source = f"Sweep(name='s', space={{'x': 1}}, maximize='score', trainable={expression})"
    sweep = eval(source, vars(main))
    if sweep_name:
        setattr(main, sweep_name, sweep)
    description = make_plan(sweep).description
    record = TrialRecord(trial=0, params={}, seeds={3: {}})
    return main, sweep, format_trial_command(description, record)


@pytest.mark.parametrize(
    ("expression", "expected_call"),
    [
        ("train", "train({'x': 1}, seed=3)"),
        ("model", "model({'x': 1}, seed=3)"),
        ("model.fit", "model.fit({'x': 1}, seed=3)"),
        ("named_partial", "named_partial({'x': 1}, seed=3)"),
        ("partial(train, data='walker')", "train({'x': 1}, seed=3, data='walker')"),
        ("partial(train, data=DATA)", "train({'x': 1}, seed=3, data=DATA)"),
        ("partial(train_on, 0.5)", "train_on(0.5, {'x': 1}, 3)"),
        ("generate, steps=1", "list(generate({'x': 1}, seed=3, checkpoint=None))"),
    ],
)
def test_call_uses_the_names_of_the_script(monkeypatch, expression, expected_call):
    main, _, call = plan_script(monkeypatch, expression)
    assert call == expected_call
    eval(call, vars(main))
    assert [arguments[:2] for arguments in main.calls] == [({"x": 1}, 3)]


@pytest.mark.parametrize("sweep_name", ["study", None])
@pytest.mark.parametrize(
    "expression",
    [
        "lambda config, seed: train(config, seed)",
        "Model()",
        "partial(train, data=[0] * 10_000)",
        "partial(train, api_token='marker')",
        "partial(train, data='https://user:marker@host')",
        "partial(train, data='marker_from_env')",
    ],
)
def test_unnamed_callable_is_called_through_the_sweep(monkeypatch, expression, sweep_name):
    monkeypatch.setenv("SERVICE_LOGIN", "marker_from_env")
    main, sweep, call = plan_script(monkeypatch, expression, sweep_name)
    assert call.startswith(f"{sweep_name or 'sweep'}.trainable({{'x': 1}}, seed=3)")
    eval(call, vars(main) | {"sweep": sweep})
    assert [arguments[:2] for arguments in main.calls] == [({"x": 1}, 3)]


def test_partial_is_named_after_the_wrapped_function(monkeypatch):
    _, sweep, _ = plan_script(monkeypatch, "partial(train_on, 1)")
    assert make_plan(sweep).description.trainable == "train_on"
