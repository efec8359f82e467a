"""The git commit and library versions that a trial was trained with."""

import json
import os
import platform
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from sweeps.engine.execution.credentials import remove_credentials

LIBRARIES = (
    "latentsweep",
    "torch",
    "numpy",
    "scikit-learn",
    "gymnasium",
    "minigrid",
    "ray",
    "optuna",
    "mlflow",
)
# Passes the source tags to a cluster job, whose copy of the code has no git repository.
SOURCE_VARIABLE = "LATENTSWEEP_SOURCE"


def collect_provenance() -> dict[str, str]:
    """Return the versions and the git commit as MLflow tags."""
    tags = {"version.python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            tags[f"version.{library}"] = metadata.version(library)
    return tags | get_source_tags()


def get_source_tags() -> dict[str, str]:
    """Return MLflow tags for the commit of the repository that holds the sweep's script."""
    if SOURCE_VARIABLE in os.environ:
        return dict(json.loads(os.environ[SOURCE_VARIABLE]))
    tags = {}
    script = Path(getattr(sys.modules["__main__"], "__file__", "notebook")).resolve()
    # An installed script belongs to no repository, even if its environment is inside one.
    if "site-packages" not in script.parts:
        with suppress(OSError, subprocess.CalledProcessError):
            tags["mlflow.source.git.commit"] = _run_git(script.parent, "rev-parse", "HEAD")
            changes = _run_git(script.parent, "status", "--porcelain", "--untracked-files=no")
            tags["mlflow.source.git.dirty"] = str(bool(changes)).lower()
    elif commit := _get_installed_commit():
        tags["mlflow.source.git.commit"] = commit
    return tags


def _run_git(directory: Path, *arguments: str) -> str:
    command = ["git", "-C", str(directory), *arguments]
    environment = remove_credentials(os.environ)
    output = subprocess.check_output(command, stderr=subprocess.DEVNULL, env=environment)
    return os.fsdecode(output).strip()


def _get_installed_commit() -> str | None:
    """Return the commit that pip recorded, if latentsweep was installed from a git URL."""
    direct_url = metadata.distribution("latentsweep").read_text("direct_url.json") or "{}"
    commit: str | None = json.loads(direct_url).get("vcs_info", {}).get("commit_id")
    return commit
