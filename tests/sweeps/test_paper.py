import csv
import sys

import pytest

from core.bgwm.config import BGWMConfig
from core.bgwm.train import train
from sweeps import ablation, bgwm_joint, bgwm_plus
from sweeps.planning import make_plan
from tests.support import ROOT, TINY, export_rows, run_command
from trainables.protocol import Member

PAPER = [sys.executable, ROOT / "sweeps" / "paper.py"]


def test_paper_script_writes_every_table_figure_and_verdict(tmp_path):
    run_command(*PAPER, "--seeds", 2, *TINY, cwd=tmp_path)
    output_directory = tmp_path / "paper"
    page = (output_directory / "paper.md").read_text()
    assert all(f"## Table {number}:" in page for number in range(1, 6))
    assert all((output_directory / f"figure_{number}.pdf").exists() for number in range(2, 12))

    def read_rows(name):
        return list(csv.reader((output_directory / f"{name}.csv").read_text().splitlines()))

    assert {row[-1] for row in read_rows("claims")[1:]} == {
        "holds",
        "does not hold",
        "within noise",
    }
    for method, table, column, metric, paper_value in [
        ("forward_only", "table_2", 4, "r2_irrelevant", "0.435 ± 0.040"),
        ("bgwm_plus", "bgwm_plus", 5, "selectivity", ""),
    ]:
        config = BGWMConfig(method=method, epochs=2, trajectories=10)
        mean = sum(result.metrics[metric] for result in train([(config, 0), (config, 1)])) / 2
        *_, row = (row for row in read_rows(table) if method in row)
        assert float(row[column].lstrip("'").split()[0]) == pytest.approx(mean, abs=2e-3)
        assert row[column + 1] == paper_value

    whitened = {
        row["method"]: row["whiten"] for row in export_rows("paper_bgwm_plus_ablation", tmp_path)
    }
    assert (whitened["bgwm_plus"], whitened["bgwm_plus_no_whitening"]) == ("True", "False")


def test_paper_script_rejects_set_for_a_searched_field(tmp_path):
    process = run_command(*PAPER, "--set", "Latent-Size=4", cwd=tmp_path, status=2)
    assert "latent_size" in process.stderr
    assert not any(tmp_path.iterdir())


def test_searched_method_uses_method_defaults_for_unset_fields():
    plan = make_plan(ablation.sweep, ["beta=0.01"], ["method=bgwm,BGWM-plus"])
    for method in "bgwm", "bgwm_plus":
        params = {"method": method, "domain": "linear"}
        assert plan.resolve_config(params) == BGWMConfig(beta=0.01, **params).model_dump()
    assert "beta=0.01" in plan.description.command


def test_baseline_uses_the_defaults_of_the_fixed_method():
    description = make_plan(bgwm_joint.sweep, ["method=bgwm_plus"]).description
    assert description.baseline["beta"] == BGWMConfig(method="bgwm_plus").beta != BGWMConfig().beta
    assert description.defaults_label == "the defaults"


def test_bgwm_plus_search_averages_the_domains_on_separate_seeds():
    trainer = bgwm_plus.sweep.trainable
    settings = {"method": "bgwm_plus", "epochs": 2}
    _, outcome = trainer.train([Member(trainer.resolve(settings), seed) for seed in (0, 1)], "cpu")
    (linear,) = train([(BGWMConfig(domain="linear", **settings), 1_000_001)])
    mean, *domain_scores = outcome.metrics.values()
    assert mean == pytest.approx(sum(domain_scores) / 3)
    assert domain_scores[0] == pytest.approx(linear.metrics["selectivity"], abs=1e-3)
