import csv
import html
import io
import math
import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric_name, _validate_param_name

from analysis import summary
from analysis.report.builder import write_report
from analysis.report.reproduction import format_reproduce_command
from analysis.results import Results
from analysis.schema import CodeChange, Dimension, Failure
from analysis.tables import Interval, Table, format_cell
from analysis.tracking import keys
from tests.analysis import cases
from tests.analysis.cases import HOSTILE, compute_concave_score, create_random_search
from tests.fixtures.known_answers import create_record, create_spec

SHAPES = {
    "empty": (
        lambda: create_random_search(compute_concave_score, trial_count=0),
        "No trial has finished yet",
        None,
    ),
    "all failed": (
        lambda: create_random_search(lambda *_: math.nan),
        "40 of 40 trials failed",
        None,
    ),
    "one trial": (
        lambda: create_random_search(compute_concave_score, trial_count=1),
        "The one complete trial",
        "sensitivity_rate",
    ),
    "nothing searched": (
        lambda: Results(create_spec([]), [create_record(0, {}, [2.0])]),
        "has score 2 over 1 seed.",
        "best_so_far",
    ),
    "one seed": (
        lambda: create_random_search(compute_concave_score, seed_count=1),
        "seeds and unexplained",
        "variance_shares",
    ),
    "constant": (
        lambda: create_random_search(lambda *_: 0.1, noise=0),
        "none is better",
        "landscape_rate_width",
    ),
    "huge scores": (
        lambda: create_random_search(lambda *p: 1e200 * compute_concave_score(*p)),
        "depends on: rate",
        "variance_shares",
    ),
    "categorical": (cases.create_categorical_grid, "probability of improvement", "ablation_method"),
    "categorical, one seed": (
        lambda: cases.create_categorical_grid(1),
        "difference from plain",
        "ablation_task",
    ),
    "mixed choices": (
        cases.create_mixed_choice_grid,
        "difference from 0",
        "landscape_dropout_layers",
    ),
    "failed and pruned": (
        lambda: create_random_search(cases.compute_score_with_failures),
        "so not ranked",
        "landscape_rate_width",
    ),
    "two objectives": (
        cases.create_two_objective_search,
        "The Pareto front holds",
        "pareto_score_cost",
    ),
}


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("shape", SHAPES)
def test_report_has_expected_text_and_figure_for_each_sweep_shape(tmp_path, shape):
    create_results, expected_text, figure = SHAPES[shape]
    results = create_results()
    page = html.unescape(write_report(results, tmp_path).read_text())
    assert expected_text in page
    if results.description.dimensions and figure:
        assert (results.explain_missing_sensitivity() or "Gaussian process") in page
    assert len(re.findall("<td>(?:complete|failed|pruned)</td>", page)) == len(results.search)
    if figure:
        assert (tmp_path / f"{figure}.png").read_bytes().startswith(b"\x89PNG")
        assert b"/Type3" not in (tmp_path / f"{figure}.pdf").read_bytes()
    else:
        assert "<img" not in page


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_special_characters_are_escaped_in_html_csv_and_commands(tmp_path):
    results = cases.create_hostile_results()
    assert "<script>" not in write_report(results, tmp_path).read_text()
    for path in tmp_path.glob("*.csv"):
        for row in csv.reader(io.StringIO(path.read_text())):
            assert not any(re.match(r"[=+@]|-.*\+", cell) for cell in row)
    standings = list(csv.reader(io.StringIO((tmp_path / "standings.csv").read_text())))
    assert standings[1][1] == f"'{HOSTILE}" and float(standings[1][2]) == pytest.approx(-1 / 6)
    assert f"{HOSTILE}={HOSTILE}" in shlex.split(format_reproduce_command(results))


def test_table_formats_as_latex_markdown_and_csv():
    table = Table(["a_b|c", "gain"], [["[50%] $x^2$ \\in", Interval(0.5, -0.25, 1)], ["=1", None]])
    assert table.latex().splitlines()[2:6] == [
        r"a\_b\textbar{}c & gain \\",
        r"\midrule",
        r"{[}50\%{]} \$x\textasciicircum{}2\$ \textbackslash{}in & 0.5 {[}-0.25, 1{]} \\",
        r"=1 &  \\",
    ]
    assert table.markdown().splitlines()[:2] == [r"| a\_b\|c | gain |", "| --- | --- |"]
    assert table.csv() == "a_b|c,gain,gain low,gain high\n[50%] $x^2$ \\in,0.5,-0.25,1\n'=1,,,\n"


def test_interval_has_enough_digits_to_distinguish_bounds():
    assert format_cell(Interval(0.99912, 0.99903, 0.99921)) == "0.99912 [0.99903, 0.99921]"


@settings(max_examples=500, derandomize=True)
@given(st.lists(st.sampled_from([*"_xA1/.@ é:\n", "_x", "seed_0/", ".."]), min_size=1, max_size=8))
def test_any_name_round_trips_through_a_valid_mlflow_key(parts):
    name = "".join(parts)
    for validate in _validate_metric_name, _validate_param_name:
        validate(keys.encode_key(name))
    assert keys.split_seed_key(keys.encode_key(name)) is None
    assert keys.split_seed_key(keys.get_seed_key(3, name)) == (3, name)


def test_the_verdict_names_accepted_code_changes_and_timeouts():
    changes = [CodeChange(changes=["function train", "constant SCALE"], finished_trial_count=2)]
    results = create_random_search(compute_concave_score, trial_count=3, code_changes=changes)
    failure = Failure(kind="timed_out", reason="Timed out after 30 s.", trial_timeout=30)
    timed_out = create_record(
        3, {"rate": 1, "width": 1}, [math.nan], state="failed", failure=failure
    )
    results = Results(results.description, [*results.records, timed_out])
    assert summary.format_verdict(results)[1:4] == [
        "Results of different code are mixed. A code change was accepted after 2 trials: "
        "function train; constant SCALE.",
        "1 of 4 trials failed. The first: Timed out after 30 s.",
        "1 trial exceeded the trial timeout of 30 s, so the best setting may be among the "
        "unranked ones.",
    ]


def test_fixed_fields_show_the_values_used_in_training():
    method = Dimension(name="method", kind="grid", choices=["a", "b", "c"])
    fixed = {"epochs": 5, "beta": 1, "gamma": 1, "size": 0}
    description = create_spec(
        [method, cases.WIDTH], fixed=fixed, implied={"method": {"a": {"beta": 9}}}
    )
    points = [("a", 1), ("b", 2), ("c", 1), ("c", 3)]
    records = [
        create_record(
            n,
            {"method": m, "width": w},
            [n],
            implied={"beta": int(m == "a"), "gamma": 2, "size": w},
        )
        for n, (m, w) in enumerate(points)
    ]
    assert Results(description, records).describe_fixed_fields() == {
        "epochs": "5",
        "beta": "1 with method=a; 0 with method=b, c",
        "gamma": "2",
        "size": "varies by trial: 1, 2, 3",
    }
    records_without_implied = [r.model_copy(update={"implied": None}) for r in records]
    beta = Results(description, records_without_implied).describe_fixed_fields()["beta"]
    assert beta == "9 with method=a; 1 with method=b, c"
