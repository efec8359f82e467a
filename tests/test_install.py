import re
import shutil
import sys

import pytest

from tests.support import ROOT, TINY, get_mlflow_runs, run_command

pytestmark = pytest.mark.install


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_outside_the_checkout(tmp_path, source):
    if source == "wheel":
        run_command(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        requirement = f"git+{ROOT.as_uri()}"
    bin_directory = tmp_path / "venv" / "bin"
    store = tmp_path / "work"
    store.mkdir()
    run_command(sys.executable, "-m", "venv", bin_directory.parent, cwd=store)
    run_command(
        bin_directory / "pip", "install", "-c", ROOT / "constraints.txt", requirement, cwd=store
    )

    command = [bin_directory / "python", "-m", "sweeps.alpha_beta", *TINY, "--trials", "8"]
    run_command(ROOT / ".ci" / "isolated", *command, cwd=store)
    sampler_import = run_command(
        bin_directory / "python", "-c", "import optuna._gp.optim_mixed", cwd=store
    )
    assert not sampler_import.stderr  # Optuna warns if an optional dependency is missing.
    assert (store / "results/alpha_beta/report/report.html").exists()
    export = run_command(bin_directory / "latentsweep", "export", "alpha_beta", cwd=store)
    assert export.stdout.count("search") == 24
    commit = get_mlflow_runs(store, "alpha_beta")[1].data.tags.get("mlflow.source.git.commit", "")
    assert bool(re.fullmatch("[0-9a-f]{40}", commit)) == (source == "git")
    shutil.rmtree(bin_directory.parent)  # It takes 2 GB, and pytest keeps its last three runs.
