"""Tests that the command line and the plan are generated from RunOptions."""

import inspect
import sys
from dataclasses import fields

import pytest

from sweeps import Sweep
from sweeps.engine.options import RunOptions, get_option_specs
from tests.support import run_command

# Sweep and Plan are imported after the patch, so it is equivalent to one edit of RunOptions.
SCRIPT = """
from dataclasses import dataclass
from functools import partial
from operator import ne
from sweeps.engine import options, validation

@dataclass(frozen=True, kw_only=True)
class ExtendedOptions(options.RunOptions):
    retries: int = options.declare_option(
        2,
        normalize=validation.to_integer,
        resolve=partial(validation.check_count, low=0, high=9),
        cli_type=int,
        help="Retries per trial.",
        reproduce_if=ne,
    )

options.RunOptions = ExtendedOptions

from sweeps import Sweep
from sweeps.cluster import routing

routing.run_plan = lambda plan, *_: print(f"retries={plan.retries}", plan.description.command) or 0
arguments = {"name": "s", "trainable": lambda config, seed: {}, "space": {}, "maximize": "score"}
for extra_arguments, argv in [
    ({}, ["--help"]),
    ({}, []),
    ({"retries": 4}, []),
    ({"retries": 4}, ["--retries", "5"]),
    ({"retries": "4"}, []),
    ({}, ["--retries", "10"]),
]:
    try:
        Sweep(**arguments, **extra_arguments).main(argv)
    except SystemExit:
        pass
"""
SWEEP_ARGUMENTS = {"name": "s", "trainable": lambda config, seed: {}, "space": {}, "maximize": "a"}


def test_added_option_reaches_the_command_line_the_checks_and_the_plan(tmp_path):
    process = run_command(sys.executable, "-c", SCRIPT, cwd=tmp_path)
    *help_lines, default_line, script_line, cli_line = process.stdout.splitlines()
    assert "Retries per trial.  [default: 2]" in "".join(help_lines)
    assert default_line.startswith("retries=2")
    assert script_line.startswith("retries=4") and "--retries" not in script_line
    assert cli_line.startswith("retries=5") and "--retries=5" in cli_line
    assert process.stderr.splitlines()[-2:] == [
        "Error: `retries` takes an integer, not '4'.",
        "Error: retries must be an integer from 0 to 9, not 10.",
    ]


def test_every_run_option_has_a_spec_and_is_a_keyword_argument_of_sweep():
    specs = get_option_specs(RunOptions())
    assert list(specs) == [option.name for option in fields(RunOptions)]
    parameters = inspect.signature(Sweep).parameters
    assert list(parameters)[:3] == ["name", "trainable", "space"]
    for name, spec in specs.items():
        assert parameters[name].default == spec.default
        assert parameters[name].kind is inspect.Parameter.KEYWORD_ONLY


@pytest.mark.parametrize(
    ("arguments", "argv", "name", "expected"),
    [
        ({"seeds": 0}, ["--seeds=2"], "seeds", 2),
        ({}, ["--no-prune"], "prune", False),
        ({"prune": False}, [], "prune", False),
        ({"prune": False}, ["--prune"], "prune", True),
        ({}, ["--accept-code-change"], "accept_code_change", True),
        ({"accept_code_change": True}, [], "accept_code_change", True),
        ({"timeout": "1m"}, [], "timeout", 60),
        ({"timeout": "1m"}, ["--timeout=2m"], "timeout", 120),
        ({"checkpoints": "saved"}, [], "checkpoints", "saved"),
        ({"gpus": 1}, ["--gpus=0"], "gpus", 0),
        ({}, ["--sampler=TPE"], "sampler", "tpe"),
        ({"include": ["a", "b"]}, ["--include=b", "--include=c"], "include", ("a", "b", "c")),
    ],
)
def test_command_line_overrides_the_script(plan_from_argv, arguments, argv, name, expected):
    assert getattr(plan_from_argv(Sweep(**SWEEP_ARGUMENTS, **arguments), argv), name) == expected
