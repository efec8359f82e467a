import pytest
from ray import tune

from sweeps import Sweep
from sweeps.planning import make_plan
from trainables.errors import BadInput

SWEEP = Sweep(
    name="values",
    trainable=lambda config, seed: {},
    maximize="score",
    space={
        "warmup": tune.choice(["linear", None]),
        "features": tune.choice(["log2", 0.25]),
        "max_norm": tune.choice([None, 1.5]),
        "rate": tune.loguniform(1e-5, 1),
        "width": tune.choice([64, 128]),
        "depth": tune.randint(1, 5),
        "prefix": tune.choice(["Q: ", ""]),
        "layers": tune.choice([(8, 8), (4,)]),
        "updates": 500,
        "reduction": "mean",
        "dropout": 0,
        "shuffle": True,
        "extra": None,
        "options": {"size": 1},
        "a=b": 1,
    },
    defaults={"rate": "auto"},
)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("warmup", "None", None),
        ("warmup", "none", None),
        ("warmup", "'None'", "None"),
        ("warmup", "1,2", "1,2"),
        ("reduction", "none", "none"),
        ("reduction", "None", None),
        ("reduction", "1.10", "1.10"),
        ("reduction", "float(0.5)", 0.5),
        ("features", "0.75", 0.75),
        ("features", '"0.75"', "0.75"),
        ("features", "sqrt", "sqrt"),
        ("rate", "auto", "auto"),
        ("updates", "2e4", 20000),
        ("updates", "20000.0", 20000.0),
        ("depth", "1e1", 10),
        ("max_norm", "1e1", 10.0),
        ("max_norm", "-inf", float("-inf")),
        ("prefix", "Q: ", "Q: "),
        ("prefix", " other ", " other "),
        ("prefix", "", ""),
        ("layers", "[8,8]", (8, 8)),
        ("layers", "2,2", (2, 2)),
        ("shuffle", "0", False),
        ("extra", "(true, nan)", (True, float("nan"))),
        ("options", "{1: (2,)}", {1: (2,)}),
        ("a=b", "2", 2),
    ],
)
def test_set_parses_value(name, text, expected):
    assert repr(make_plan(SWEEP, [f"{name}={text}"]).settings[name]) == repr(expected)


@pytest.mark.parametrize(
    "assignment",
    [
        "max_norm=0,5",
        "features=0,5",
        "extra=0,5",
        "extra=",
        "max_norm=big",
        "max_norm=true",
        "max_norm=[1]",
        "updates=",
        "depth=float(2.5)",
        "layers=8",
        "options=[1]",
        "shuffle=2",
    ],
)
def test_set_rejects_value_of_undeclared_type(assignment):
    with pytest.raises(BadInput, match=f"^{assignment.partition('=')[0]}=.* it takes"):
        make_plan(SWEEP, [assignment])


def parse_dimension(name, spec):
    dimensions = make_plan(SWEEP, [], [f"{name}={spec}"]).description.dimensions
    return next(dimension for dimension in dimensions if dimension.name == name)


@pytest.mark.parametrize(
    ("name", "spec", "expected"),
    [
        ("warmup", "cosine,None", ("cosine", None)),
        ("features", "sqrt, 0.75", ("sqrt", 0.75)),
        ("updates", "1e3,1e4", (1000, 10000)),
        ("prefix", "Q: ,A:,'a, b','',it's", ("Q: ", "A:", "a, b", "", "it's")),
        ("reduction", "16:9,4:3", ("16:9", "4:3")),
        ("layers", "[[1],[2]],[3]", ([[1], [2]], [3])),
        ("options", '{"a": 1, "b": "}"},{}', ({"a": 1, "b": "}"}, {})),
    ],
)
def test_search_parses_choices(name, spec, expected):
    assert repr(parse_dimension(name, spec).choices) == repr(expected)


@pytest.mark.parametrize(
    ("name", "spec"), [("dropout", "0:1"), ("width", "1.0:5.0"), ("updates", "0.5:2")]
)
def test_search_accepts_float_range_for_integer_example(name, spec):
    assert parse_dimension(name, spec).kind == "float"


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("max_norm=[0.1,0.2]", "without brackets"),
        ("reduction=[mean,sum]", "without brackets"),
        ("width=32:256", "int:32:256.* 32.0:256.0"),
        ("updates=log:1e3:1e5", "int:log:1e3:1e5"),
        ("features=lin:0:1", "is not one of"),
        ("shuffle=0:1", "listed values"),
    ],
)
def test_search_rejects_ambiguous_spec(assignment, message):
    with pytest.raises(BadInput, match=message):
        make_plan(SWEEP, [], [assignment])


def test_equal_choices_with_different_labels_are_restored_separately():
    dimension = parse_dimension("layers", "[1],[1.0]")
    assert repr([dimension.restore_value(choice) for choice in dimension.choices]) == "[[1], [1.0]]"
