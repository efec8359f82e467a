import threading
from dataclasses import replace

import numpy as np
import pytest
from ray import tune

from analysis import Results
from analysis.report.reproduction import format_reproduce_command
from sweeps import Sweep, transfer
from sweeps.alpha_beta import sweep as alpha_beta
from sweeps.planning import make_plan, spaces
from tests.fixtures.known_answers import create_record
from trainables.errors import BadInput

LOCK = threading.Lock()


def create_sweep(space, **overrides):
    arguments = {"trainable": lambda config, seed: {}, "maximize": "score", **overrides}
    return Sweep(name="custom", space=space, **arguments)


def test_alpha_beta_plan_has_the_documented_defaults():
    plan = make_plan(alpha_beta)
    assert (plan.trials, plan.description.seeds) == (64, (0, 1, 2))
    assert plan.description.baseline == {"alpha": 1.0, "beta": 0.01}
    assert plan.description.fixed["domain"] == "grid"


@pytest.mark.parametrize(
    ("encoder", "uses_gpu"),
    [("small", False), ("impala", True), (tune.choice(["small", "impala"]), True)],
)
def test_factored_uses_a_gpu_only_for_the_residual_encoder(monkeypatch, encoder, uses_gpu):
    monkeypatch.setattr("torch.backends.cuda.is_built", lambda: True)
    space = {"encoder": encoder, "learning_rate": tune.loguniform(1e-4, 1e-3)}
    plan = make_plan(Sweep(name="custom", trainable="factored", space=space))
    assert plan.trainer.can_use_gpu() == uses_gpu


def test_case_spacing_and_number_format_do_not_change_the_plan():
    canonical_plan = make_plan(
        alpha_beta,
        ["domain=linear", "learning_rate=0.001", "epochs=10"],
        ["alpha=log:0.01:1", "method=bgwm,forward_kl", "beta=0.1,1.0"],
    )
    variant_plan = make_plan(
        replace(alpha_beta, maximize="Selectivity", sampler="Auto"),
        ["Domain = Linear ", "learning-rate=1E-3", "epochs=10.0"],
        ["ALPHA=Log: 1e-2 : 1", "method=BGWM, Forward+KL,,bgwm,", "beta=.1, 1"],
    )
    assert variant_plan == canonical_plan


@pytest.mark.parametrize(
    ("sets", "searches", "message"),
    [
        (["alhpa=1"], [], "Did you mean 'alpha'"),
        ([], ["latent=int:2:8"], "Did you mean 'latent_size'"),
        (["domain=gird"], [], "Did you mean 'grid'"),
        ([], ["domain=grid,liner"], "Did you mean 'linear'"),
        (["alpha=-1"], [], "alpha=-1 is refused: it should be greater than or equal to 0"),
        (["alpha=nan"], [], "finite"),
        (["alpha=0,5"], [], "takes a number"),
        (["epochs=true"], [], "takes a number"),
        (["epochs=2.5"], [], "integer"),
        (["trajectories=1000000"], [], "limited to 1,000,000"),
        (["alpha"], [], "KEY=VALUE"),
        (["alpha=1", "alpha=2"], [], "twice"),
        (["alpha=1"], ["alpha=0:1"], "both"),
        ([], ["gamma=0:2"], "less than or equal to 1"),
        ([], ["alpha=log:0:1"], "above 0"),
        ([], ["alpha=2:1"], "the lower first"),
        ([], ["alpha=lin:0:1"], "is not one of"),
        ([], ["latent_size=2:32"], "int:2:32"),
        ([], ["latent_size=int:1.5:4"], "integer range"),
    ],
)
def test_invalid_override_raises_bad_input(sets, searches, message):
    with pytest.raises(BadInput, match=message):
        make_plan(alpha_beta, sets, searches)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        (replace(alpha_beta, maximize="selectivty"), "Did you mean 'selectivity'"),
        (create_sweep({}, maximize=()), "Name a metric"),
        (create_sweep({}, minimize="score"), "twice"),
        (replace(alpha_beta, trainable="bgmw"), "Did you mean 'bgwm'"),
        (replace(alpha_beta, sampler="tep"), "Did you mean 'tpe'"),
        (replace(alpha_beta, sampler="grid"), "needs listed values"),
        (replace(alpha_beta, trials=0), "trials must be"),
        (replace(alpha_beta, seeds=0), "seeds must be"),
        (replace(alpha_beta, confirm_seeds=1), "confirm-seeds"),
        (replace(alpha_beta, maximize="transfer_r2"), "give no transfer_r2"),
        (replace(alpha_beta, starting_points=[{"alpha": 1e3}]), "alpha=1000.0, which is outside"),
        (replace(alpha_beta, starting_points=[{"gamma": 0.5}]), "not searched"),
        (replace(alpha_beta, starting_points=[{"alhpa": 1}]), "Did you mean 'alpha'"),
        (replace(alpha_beta, gpus=1.5), "gpus takes"),
        (replace(alpha_beta, steps=10), "`steps` is for a function"),
        (create_sweep({}, steps="epochs"), "name of a field"),
        (create_sweep({}, trainable=lambda config, seed, checkpoint: {}), "need `steps`"),
        (create_sweep({"x": tune.randn()}), "cannot be searched"),
        (create_sweep({"x": tune.sample_from(lambda: 1)}), "cannot be searched"),
        (create_sweep({"x": tune.choice([int, float])}), "cannot be recorded"),
        (create_sweep({"x": tune.choice([1, "1"])}), "indistinguishable"),
        (create_sweep({"x": tune.choice([1, True])}), "indistinguishable"),
        (create_sweep({"x": {"y": tune.uniform(0, 1)}}), "nests"),
        (create_sweep({"seed": tune.randint(0, 3)}), "cannot be named 'seed'"),
        (create_sweep({"lr": tune.uniform(0, 1)}, defaults={"LR": 0.1}), "but `space` has 'lr'"),
        (create_sweep({"x" * 300: 1}), "too long"),
        (create_sweep({}, trainable=lambda config: {}), r"f\(config, seed\)"),
        (
            create_sweep({}, trainable=lambda config, seed, lock=LOCK: {}),
            "cannot be sent to a worker",
        ),
        (create_sweep({name: tune.grid_search(range(100)) for name in "abc"}), "grid's size"),
    ],
)
def test_invalid_declaration_raises_bad_input(sweep, message):
    with pytest.raises(BadInput, match=message):
        make_plan(sweep)


@pytest.mark.parametrize(
    "domain",
    [
        tune.randint(2, 6),
        tune.lograndint(1, 9),
        tune.qrandint(1, 10, 3),
        tune.qrandint(1, 4, 1),
        tune.quniform(0.1, 0.5, 0.1),
        tune.choice(np.array([4, 8])),
    ],
)
def test_finite_dimension_has_the_values_that_tune_samples(domain):
    dimension = spaces.convert_tune_domain("x", domain)
    sampled_values = {round(float(value), 9) for value in domain.sample(size=2000, random_state=0)}
    assert {dimension.get_value_at(index) for index in range(dimension.size)} == sampled_values


def test_defaults_without_the_objective_metric_are_not_a_baseline():
    assert make_plan(transfer.sweep).description.baseline is None


def test_trial_count_depends_on_the_space_size():
    grid = {"a": tune.grid_search([1, 2, 3]), "b": tune.grid_search("xy")}
    assert make_plan(create_sweep(grid)).trials == 6
    assert make_plan(create_sweep(grid, trials=100)).trials == 6
    assert make_plan(create_sweep({"a": tune.randint(0, 80)}, sampler="grid")).trials == 80
    assert make_plan(create_sweep({**grid, "c": tune.uniform(0, 1)})).trials == 64


def test_set_follows_the_declared_type_of_a_functions_field():
    space = {
        "tag": "a",
        "layers": tune.choice([(8, 8), (4,)]),
        "flag": False,
        "x": tune.uniform(0, 1),
    }
    plan = make_plan(create_sweep(space), ["tag=007", "layers=[8, 8]", "flag=On", "x=0.5"])
    assert plan.description.fixed == {"tag": "007", "layers": (8, 8), "flag": True, "x": 0.5}
    plan = make_plan(create_sweep(space), [], ["flag=no,YES"])
    assert plan.description.dimensions[1].choices == (False, True)
    with pytest.raises(BadInput, match="true or false"):
        make_plan(create_sweep(space), ["flag=maybe"])


def test_reproduce_command_repeats_set_arguments():
    sweep = create_sweep(
        {"x": tune.uniform(0, 1), "y": tune.uniform(0, 1)}, defaults={"x": 0, "y": 0}
    )
    description = make_plan(sweep, ["y=0"], script=["python", "{my}.py"]).description
    command = format_reproduce_command(
        Results(description, [create_record(4, {"x": 0.5}, [1, 1, 1])])
    )
    assert command == "python '{my}.py' --name=custom-trial-4 --seeds=3 --set y=0 --set x=0.5"


MIXED_TYPE_SWEEP = create_sweep(
    {"n": tune.randint(1, 9), "x": tune.uniform(0, 1), "layers": tune.choice([[4], [8]])}
)


def test_lists_can_be_searched_from_the_command_line():
    plan = make_plan(MIXED_TYPE_SWEEP, [], ["layers=[32], (64, 64),[1,2]"])
    assert plan.description.dimensions[2].choices == ([32], (64, 64), [1, 2])


@pytest.mark.parametrize(
    ("sets", "searches"),
    [(["n=2.5"], []), ([], ["n=2:32"]), ([], ["x=0-1"]), ([], ["x=0.1 0.2"]), (["layers=[4"], [])],
)
def test_override_of_the_wrong_type_raises_bad_input(sets, searches):
    with pytest.raises(BadInput, match="it takes"):
        make_plan(MIXED_TYPE_SWEEP, sets, searches)


@pytest.mark.parametrize(
    "timeout", [5400, "5400", "90m", "1H30M", "1.5 hours", "1:30:00", "90 min"]
)
def test_timeout_formats_parse_to_the_same_seconds(timeout):
    assert make_plan(replace(alpha_beta, timeout=timeout)).timeout == 5400


@pytest.mark.parametrize("timeout", [0, "-5", "soon", "1:30", "1,5h", "nan", "", True])
def test_invalid_or_ambiguous_timeout_raises_bad_input(timeout):
    with pytest.raises(BadInput, match="timeout takes"):
        make_plan(replace(alpha_beta, timeout=timeout))
