"""A Reproduce command, read by a shell and the real option parser, gives its trial's config."""

import json
import shlex
from dataclasses import replace
from unittest import mock

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from ray import tune
from typer.testing import CliRunner

from analysis.report.reproduction import format_trial_command
from analysis.schema import SweepSpec, TrialRecord
from core.bgwm.methods import METHODS
from core.factored.config import FactoredConfig
from sweeps import Sweep
from sweeps.cli.commands import app
from sweeps.planning import make_plan, spaces
from trainables import BGWM, Factored, Outcome
from trainables.built_in import BUILT_IN_TRAINERS
from trainables.errors import BadInput

PROPERTY_SETTINGS = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
AMBIGUOUS_TEXTS = ["None", "null", "none", "1", "1.0", "1e3", "true", "nan", "[1]", "'a'", "int(1)"]
TEXTS = st.sampled_from(AMBIGUOUS_TEXTS) | st.text(" ,:='\"-\\{}[]()$#\n\t\0é1a", max_size=5)
SCALARS = st.one_of(
    TEXTS, st.none(), st.booleans(), st.integers(-2, 2), st.floats(), st.sampled_from([1.0, 1e16])
)
VALUES = SCALARS | st.one_of(
    st.lists(SCALARS, max_size=2),
    st.tuples(SCALARS),
    st.dictionaries(st.sampled_from(["a", "", 1]), SCALARS | st.tuples(SCALARS), max_size=2),
)
FIELD_NAMES = st.sampled_from(["x", "X", "x=1", "-x", "--set", " x", "a b", "a.b", "{x}", "'", "é"])


def format_stored_command(plan, params):
    """Format the command from a spec and a record that were stored as JSON."""
    record = TrialRecord(trial=7, params=params, seeds={2: {"score": 0}})
    description = SweepSpec(**json.loads(json.dumps(plan.description.model_dump())))
    stored_record = TrialRecord(**json.loads(json.dumps(record.model_dump())))
    return format_trial_command(description, stored_record)


def draw_params(data, description):
    if description.baseline and data.draw(st.integers(0, 3)) == 0:
        # A default that equals a choice is trained as that choice.
        return {
            dimension.name: dimension.restore_value(value)
            if dimension.choices and dimension.contains_value(value)
            else value
            for dimension, value in zip(
                description.dimensions, description.baseline.values(), strict=True
            )
        }
    return {
        dimension.name: dimension.restore_value(
            data.draw(
                st.sampled_from(dimension.choices)
                if dimension.choices
                else st.floats(dimension.low, dimension.high)
            )
        )
        for dimension in description.dimensions
    }


def format_config(config):
    """Unlike ==, this distinguishes 1, 1.0 and True, and equates NaN with NaN."""
    return {name: repr(value) for name, value in config.items()}


def are_distinct(values):
    try:
        spaces.create_choice_dimension("field", values, "choice")
    except BadInput:
        return False
    return True


@st.composite
def generate_function_sweeps(draw):
    """Return a Sweep and its command line."""
    space, defaults, argv, starting_point = {}, {}, [], {}
    for name in draw(st.lists(FIELD_NAMES, min_size=1, max_size=3, unique=True)):
        values = draw(st.lists(VALUES, min_size=1, max_size=3).filter(are_distinct))
        domains = [tune.choice(values), tune.uniform(0, 1e17), tune.randint(0, 3), values[0]]
        index = draw(st.sampled_from([0, 0, 0, 1, 2, 3]))
        space[name] = domains[index]
        starting_point[name] = 1 if index in (1, 2) else values[0]
        if draw(st.integers(0, 3)):
            defaults[name] = draw(VALUES)
        option = draw(st.sampled_from([None, None, None, "--set", "--search", "--search"]))
        if option:
            choice_list = ",".join(map(repr, [values[0], draw(VALUES)]))
            texts = [repr(values[-1])] if option == "--set" else [choice_list, "0.0:2.0", "int:0:2"]
            argv += [option, f"{name}={draw(st.sampled_from(texts))}"]
    argv += draw(st.sampled_from([[], ["--include", "-my {data}"], ["--seeds=2", "--cpus=2"]]))
    sweep = Sweep(
        name=draw(st.sampled_from(["plain", "-a {b} 'c'"])),
        trainable=lambda config, seed: {},
        space=space,
        defaults=defaults,
        starting_points=[starting_point],
        maximize="score",
    )
    return sweep, argv


@settings(PROPERTY_SETTINGS, max_examples=150)
@given(generate_function_sweeps(), st.data())
def test_script_command_trains_the_same_config(plan_from_argv, sweep_and_argv, data):
    sweep, argv = sweep_and_argv
    try:
        plan = plan_from_argv(sweep, argv)
    except SystemExit:  # An option's value has a type that its field does not declare.
        assume(False)
    params = draw_params(data, plan.description)
    command = format_stored_command(plan, params)
    assert command.isprintable()
    python, script, *argv = shlex.split(command)
    assert (python, script) == ("python", "script.py")
    rerun = plan_from_argv(sweep, argv)
    assert format_config(rerun.resolve_config({})) == format_config(plan.resolve_config(params))
    assert (rerun.trials, rerun.description.name) == (1, f"{sweep.name}-trial-7")
    assert (rerun.include, rerun.cpus) == (plan.include, plan.cpus)
    assert rerun.description.seeds == plan.description.seeds


@settings(PROPERTY_SETTINGS, max_examples=60)
@given(generate_function_sweeps(), st.data())
def test_python_call_trains_the_same_config(sweep_and_argv, data):
    sweep = replace(sweep_and_argv[0], trainable=lambda config, seed: (config, seed))
    plan = make_plan(sweep)
    params = draw_params(data, plan.description)
    config, seed = eval(format_stored_command(plan, params), {"sweep": sweep})
    assert (format_config(config), seed) == (format_config(plan.resolve_config(params)), 2)


MODEL_OPTIONS = {
    "bgwm": {
        "method": ["BGWM-plus", ",".join(METHODS)],
        "domain": ["Linear", "grid,pendulum"],
        "alpha": ["0", "0:1e-5"],
        "epochs": ["1e1", "int:1:9"],
        "whiten": ["off", "yes,no"],
        "transfer_to": ["None", "none,grid"],
    },
    "factored": {
        "env": ["doorkey_8x8", "DoorKey-5x5,FourRooms"],
        "method": ["CovIK", "pixels,covik_no_inverse"],
        "steps": ["4e6", "1e3,2000"],
        "learning_rate": ["1", "log:1e-9:1"],
        "encoder_gradients": ["none", "none,both"],
    },
}


@settings(PROPERTY_SETTINGS, max_examples=30)
@given(st.sampled_from(list(MODEL_OPTIONS)), st.data())
def test_train_command_trains_the_same_config(plan_from_argv, model, data):
    argv = []
    for name, (value, spec) in MODEL_OPTIONS[model].items():
        options = [[], ["--set", f"{name}={value}"], ["--search", f"{name}={spec}"]]
        argv += data.draw(st.sampled_from(options))
    plan = plan_from_argv(Sweep(name="model", trainable=model, space={"gamma": 1}), argv)
    params = draw_params(data, plan.description)
    program, *argv = shlex.split(format_stored_command(plan, params))
    with (
        mock.patch.object(type(plan.trainer), "train", return_value=[Outcome({"a": 1})]) as train,
        mock.patch("torch.set_num_threads"),
    ):
        result = CliRunner().invoke(app, argv)
    assert (program, result.exit_code) == ("latentsweep", 0), result.output
    ((config, seed),) = train.call_args.args[0]
    assert (format_config(config), seed) == (format_config(plan.resolve_config(params)), 2)


def test_train_command_rejects_values_like_a_script(plan_from_argv):
    result = CliRunner().invoke(app, ["train", "bgwm", "--set", "alpha=0,5"])
    assert result.exit_code == 2 and "alpha='0,5' is refused: it takes a number" in result.output


def test_train_help_lists_every_built_in_model():
    output = CliRunner().invoke(app, ["train", "--help"]).output
    assert all(name in output for name in BUILT_IN_TRAINERS)


class CustomConfig(FactoredConfig):
    sizes: tuple[int, ...] = (4,)
    normalize: bool | None = None


@pytest.mark.parametrize(
    ("trainer", "params"),
    [
        (BGWM(slowness=lambda step: step.latent.mean()), {"slowness_weight": 0.5}),
        (BGWM(), {"domain": "CartPole-v1", "distractors": 3, "method": "BGWM-plus"}),
        (Factored(CustomConfig), {"sizes": (8, 8), "normalize": True, "method": "MaskedFD"}),
    ],
)
def test_custom_trainer_is_reproduced_by_the_script_command(plan_from_argv, trainer, params):
    space = {name: tune.choice([value]) for name, value in params.items()}
    sweep = Sweep(name="custom", trainable=trainer, space=space, starting_points=[params])
    plan = plan_from_argv(sweep, [])
    params = {dimension.name: dimension.choices[0] for dimension in plan.description.dimensions}
    _, script, *argv = shlex.split(format_stored_command(plan, params))
    assert script == "script.py"
    assert plan_from_argv(sweep, argv).resolve_config({}) == plan.resolve_config(params)
    assert format_stored_command(make_plan(sweep), params) is None


def test_command_repeats_a_raised_trial_timeout_and_shortens_a_long_name(plan_from_argv):
    arguments = {"space": {"x": tune.uniform(0, 1)}, "maximize": "score", "trial_timeout": 1}
    sweep = Sweep(name="n" * 200, trainable=lambda config, seed: {}, **arguments)
    command = format_stored_command(plan_from_argv(sweep, ["--trial-timeout=1h"]), {"x": 0.5})
    rerun = plan_from_argv(sweep, shlex.split(command)[2:])
    assert rerun.trial_timeout == 3600 and len(rerun.description.name) <= 200
