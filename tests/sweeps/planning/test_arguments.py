import itertools
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import optuna
import pytest
from ray import tune

from sweeps import Sweep
from sweeps.planning import make_plan

SWEEP = Sweep(
    name="arguments",
    trainable=lambda config, seed: {},
    space={"x": tune.uniform(0, 1)},
    maximize="score",
)
CIRCULAR_LIST = []
CIRCULAR_LIST.append(CIRCULAR_LIST)

INVALID_ARGUMENTS = [
    ("name", 3),
    ("name", None),
    ("trainable", None),
    ("trainable", dict),
    ("space", None),
    ("space", ["x"]),
    ("maximize", 5),
    ("maximize", ["score", 5]),
    ("maximize", {"score": "max"}),
    ("minimize", True),
    ("defaults", [0.5]),
    ("starting_points", 0.5),
    ("starting_points", "x"),
    ("starting_points", [0.5]),
    ("steps", 2.5),
    ("steps", True),
    ("steps", [10]),
    ("prune", "no"),
    ("trials", "8"),
    ("trials", float("inf")),
    ("seeds", "3"),
    ("seeds", True),
    ("seeds", [0, 1]),
    ("seeds", None),
    ("confirm_seeds", None),
    ("cpus", 0.5),
    ("gpus", "1"),
    ("gpus", True),
    ("gpus", float("nan")),
    ("timeout", [5]),
    ("trial_timeout", "soon"),
    ("trial_timeout", 0),
    ("accept_code_change", "yes"),
    ("include", 3),
    ("include", ["data", None]),
    ("checkpoints", True),
]


@pytest.mark.parametrize(("argument", "value"), INVALID_ARGUMENTS)
def test_invalid_argument_is_named_by_run_and_main(
    argument, value, plan_from_argv, capsys, tmp_path
):
    sweep = replace(SWEEP, **{argument: value})
    with pytest.raises(ValueError, match=f"^`?{argument}`? takes") as error_info:
        sweep.run(tmp_path)
    assert not any(tmp_path.iterdir())
    reported_value = None if argument == "include" and value != 3 else value
    assert repr(reported_value) in str(error_info.value)
    with pytest.raises(SystemExit, match="2"):
        plan_from_argv(sweep, [])
    assert capsys.readouterr().err == f"Error: {error_info.value}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sampler": optuna.samplers.RandomSampler()}, "`sampler` takes one of the names auto"),
        ({"maximize": {"first", "second"}}, "`maximize` takes"),
        ({"maximize": itertools.repeat("score")}, "`maximize` takes at most"),
        ({"timeout": 10**400}, "timeout takes"),
        ({"space": {1: 2}}, "`space` takes strings as field names, not 1"),
        ({"defaults": {None: 2}}, "`defaults` takes strings"),
        ({"starting_points": [{0: 0.5}]}, "`starting_points` takes strings"),
        ({"space": {"x": tune.grid_search(itertools.count())}}, "x in `space` takes grid_search"),
        ({"space": {"x": tune.grid_search(range(10**30))}}, "x in `space` takes grid_search"),
        ({"space": {"x": tune.grid_search(5)}}, "x in `space` .* not {'grid_search': 5}"),
        ({"space": {"x": {"grid_search": [1], "other": 2}}}, "x in `space` takes grid_search"),
        ({"space": {"x": tune.randint("0", "9")}}, "x needs finite bounds.* not '0' and '9'"),
        ({"space": {"x": tune.qrandint(0, 9, 0)}}, "x needs a step above 0, not 0"),
        ({"space": {"x": CIRCULAR_LIST}}, "cannot be recorded"),
        ({"space": {"x": {"y": {"z": tune.grid_search([1, 2])}}}}, "x nests a search space"),
        ({"space": {"x": [tune.grid_search([1, 2])]}}, "x nests a search space"),
        ({"space": {"x": tune.choice([tune.grid_search([1])])}}, "x nests a search space"),
        ({"defaults": {"y": tune.grid_search([1, 2])}}, "y nests a search space"),
        ({"trainable": "bgwm", "space": {"alpha": 1, "Alpha": 2}}, "`space` has alpha twice"),
    ],
)
def test_malformed_argument_raises_value_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_plan(replace(SWEEP, **arguments))


@pytest.mark.parametrize(("argument", "value"), [("store", 3), ("store", None), ("local", "no")])
def test_invalid_run_argument_raises_value_error(argument, value):
    with pytest.raises(ValueError, match=f"`{argument}` takes .*, not {value!r}"):
        SWEEP.run(**{argument: value})


def test_checkpoint_password_is_not_printed_in_error_or_help(plan_from_argv, capsys):
    uri = "s3://user:marker@bucket/directory"
    with pytest.raises(SystemExit, match="2"):
        plan_from_argv(replace(SWEEP, checkpoints=[uri]), [])
    with pytest.raises(SystemExit, match="0"):
        replace(SWEEP, checkpoints=uri).main(["--help"])
    output = "".join(capsys.readouterr())
    assert "`checkpoints` takes" in output and "--checkpoints" in output
    assert "marker" not in output


def test_equivalent_types_give_the_same_plan(plan_from_argv):
    expected = replace(
        SWEEP,
        space={"x": tune.grid_search([0, 1, 2]), "y": 4},
        starting_points=[{"x": 1}],
        checkpoints="saved",
        include=["data"],
        trials=2,
        gpus=0.5,
        prune=False,
        timeout=90,
    )
    equivalent = replace(
        expected,
        space={"x": tune.grid_search(range(3)), "y": np.int64(4)},
        starting_points={"x": np.int64(1)},
        checkpoints=Path("saved"),
        include=Path("data"),
        trials=2.0,
        seeds=np.int64(3),
        gpus=np.float32(0.5),
        prune=np.False_,
        timeout=timedelta(seconds=90),
        maximize=("score",),
        minimize=None,
        defaults=None,
    )
    for create_plan in make_plan, lambda sweep: plan_from_argv(sweep, []):
        plan, expected_plan = create_plan(equivalent), create_plan(expected)
        assert replace(plan, trainer=None) == replace(expected_plan, trainer=None)
        assert type(plan.resolve_config({"x": 0})["y"]) is int


def test_include_option_extends_the_script_argument(plan_from_argv):
    plan = plan_from_argv(replace(SWEEP, include="first"), ["--include", "second"])
    assert plan.include == ("first", "second")


@pytest.mark.parametrize("option", ["--timeout", "--trial-timeout", "--include"])
def test_invalid_option_value_names_the_option(option, plan_from_argv, capsys):
    with pytest.raises(SystemExit, match="2"):
        plan_from_argv(SWEEP, [option, ""])
    assert capsys.readouterr().err.startswith(f"Error: {option} takes")
