"""Every Python block of the documentation runs as written.

The tutorial's script runs as a real sweep. In all other blocks, `Sweep.run` and `Sweep.main` plan
the sweep and train one member in this process. The blocks of a page share one namespace.
"""

import math
import shutil
import sys
import tarfile

import pytest

import analysis
from analysis.schema import TrialRecord
from sweeps import Sweep
from sweeps.planning import make_plan
from tests.docs.markdown import DOCS, PAGES, extract_python_blocks, extract_table_names, get_page_id
from tests.support import ROOT, run_command
from trainables import LongTrainer, Member

SMALL_SETTINGS = {
    "bgwm": {"epochs": 1, "trajectories": 10},
    "factored": {"steps": 256, "num_envs": 4, "rollout_steps": 32, "epochs": 1},
}


def train_one_member(sweep, *args, **kwargs):
    """Replace `Sweep.run` and `Sweep.main`: return the `Results` of one small training."""
    plan = make_plan(sweep)
    trainer, spec = plan.trainer, plan.description
    params = {
        d.name: d.choices[0] if d.choices else d.restore_value(d.low) for d in spec.dimensions
    }
    member = Member(plan.resolve_config(params | SMALL_SETTINGS.get(trainer.name, {})), seed=0)
    if isinstance(trainer, LongTrainer) and trainer.resumes:
        outcome = train_with_resume(trainer, member)
    else:
        (outcome,) = trainer.train([member], "cpu")
    assert outcome.error is None, outcome.error
    assert all(math.isfinite(outcome.metrics[objective.metric]) for objective in spec.objectives)
    return analysis.Results(spec, [TrialRecord(trial=0, params=params, seeds={0: outcome.metrics})])


def train_with_resume(trainer, member):
    first_run = trainer.start(member, "cpu")
    first_run.advance(0.5)
    resumed_run = trainer.start(member, "cpu", first_run.checkpoint())
    resumed_run.advance(1)
    return resumed_run.outcome()


@pytest.fixture(scope="module")
def tutorial_run(tmp_path_factory):
    """Run the tutorial's script with fewer trials, and return its store and its stdout."""
    store = tmp_path_factory.mktemp("tutorial")
    function_block, sweep_block, *_ = extract_python_blocks(DOCS / "tutorial.md")
    (store / "tune_sgd.py").write_text(function_block + sweep_block, encoding="utf-8")
    return store, run_command(sys.executable, "tune_sgd.py", "--trials=12", cwd=store).stdout


@pytest.fixture(scope="module")
def sample_store(tutorial_run, tmp_path_factory):
    """The tutorial's store, with a stored BGWM sweep under the name of the default sweep."""
    store, _ = tutorial_run
    extracted = tmp_path_factory.mktemp("stored")
    with tarfile.open(ROOT / "tests" / "stores" / "format_1_unfinished.tar.xz") as archive:
        archive.extractall(extracted, filter="data")
    shutil.copytree(extracted / "results" / "bgwm", store / "results" / "alpha_beta")
    return store


def test_tutorial_script_confirms_a_winner(tutorial_run):
    store, stdout = tutorial_run
    assert "beats the defaults on test_error" in stdout
    assert (store / "results" / "sgd" / "report" / "report.html").exists()


def test_documented_results_attributes_exist(tutorial_run):
    store, _ = tutorial_run
    results = analysis.load("sgd", store)
    assert extract_table_names(DOCS / "reference.md", "Results") <= set(dir(results))


@pytest.mark.parametrize("page", [*filter(extract_python_blocks, PAGES)], ids=get_page_id)
def test_python_blocks_run(page, sample_store, monkeypatch):
    monkeypatch.chdir(sample_store)
    monkeypatch.setattr(Sweep, "run", train_one_member)
    monkeypatch.setattr(Sweep, "main", train_one_member)
    namespace = {"__name__": "__main__"}
    for source in extract_python_blocks(page):
        exec(compile(source, page, "exec"), namespace)
