import importlib
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from sweeps.engine.execution import bundle
from tests.support import run_command
from trainables.errors import BadInput


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path / "project"
    names = (
        "runs/my sweep.py",
        "data.npz",
        "local.py",
        ".env",
        "env/pyvenv.cfg",
        "results/x",
        "logs/x",
    )
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("12345")
    (root / ".gitignore").write_text("logs/\nlocal.py\n")
    run_command("git", "init", cwd=root)
    monkeypatch.chdir(root)
    main_module = SimpleNamespace(__file__="runs/my sweep.py", __spec__=None)
    monkeypatch.setitem(sys.modules, "__main__", main_module)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.syspath_prepend(root)
    return root


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)


def list_files(directory, containing=b""):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)) for path in paths if containing in path.read_bytes()}


def break_git(failure, repository, monkeypatch):
    if failure == "missing":
        monkeypatch.setenv("PATH", "")
    elif failure == "dubious ownership":
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    elif failure == "corrupt index":
        (repository / ".git/index").write_text("corrupt")
    elif failure == "corrupt HEAD":
        run_command("git", "init", cwd=repository.parent)  # Git must not fall back to this one.
        (repository / ".git/HEAD").write_text("corrupt")


def test_bundle_excludes_hidden_files_results_and_virtual_environments(project, tmp_path):
    target = tmp_path / "code"
    assert bundle.create_bundle(target) == ["python", "./runs/my sweep.py"]
    assert {path.name for path in target.iterdir()} == {*bundle.PACKAGES, "runs", "data.npz"}


def test_trainer_input_is_sent_even_if_ignored(project, tmp_path):
    bundle.create_bundle(tmp_path / "code", ["logs/x", "arrays"])
    assert (tmp_path / "code/logs/x").read_text() == "12345"


def test_bundle_over_the_size_limit_raises_bad_input(project, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_BYTES", 7)
    with pytest.raises(BadInput, match="too large to send"):
        bundle.create_bundle(tmp_path / "code")


def test_trainer_input_counts_toward_the_size_limit(project, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_BYTES", 12)
    bundle.create_bundle(tmp_path / "without")
    with pytest.raises(BadInput, match="too large to send"):
        bundle.create_bundle(tmp_path / "with", ["logs/x"])


@pytest.mark.parametrize("directory_name", ["sweeps", "paper", "logs", ".hidden"])
def test_script_is_sent_from_an_excluded_directory(project, tmp_path, directory_name):
    (project / directory_name).mkdir(exist_ok=True)
    (project / directory_name / "script.py").write_text("user content")
    sys.modules["__main__"].__file__ = f"{directory_name}/script.py"
    *_, script = bundle.create_bundle(tmp_path / "code")
    assert (tmp_path / "code" / script).read_text() == "user content"


def test_script_with_the_path_of_a_built_in_script_raises_bad_input(project, tmp_path):
    (project / "sweeps").mkdir()
    (project / "sweeps/ablation.py").write_text("user content")
    bundle.create_bundle(tmp_path / "unrelated")
    sys.modules["__main__"].__file__ = "sweeps/ablation.py"
    with pytest.raises(BadInput, match="Rename it"):
        bundle.create_bundle(tmp_path / "code")


@pytest.mark.parametrize(
    "failure", [None, "missing", "dubious ownership", "corrupt index", "corrupt HEAD"]
)
def test_ignored_files_are_never_sent(project, tmp_path, monkeypatch, failure):
    ignored = ["local.py", "logs/keep.key", "runs/a.key", "by_exclude", "by_config", "runs/é [1]"]
    ignored += ["nested/token.py", "submodule/token.py", "submodule/by_exclude", "vendor/x.py"]
    ignored += ["../other/token.py", "../mounted/x"]
    public = ["runs/keep.key", "nested/code.py", "submodule/code.py", "../other/code.py"]
    write_files(project, dict.fromkeys(ignored, "#PRIVATE") | dict.fromkeys(public, "#PUBLIC"))
    for repository in "nested", "vendor", "../other":
        run_command("git", "init", cwd=project / repository)
    run_command(
        "git", "init", "--separate-git-dir", tmp_path / "module.git", cwd=project / "submodule"
    )
    run_command(
        "git", "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},submodule", cwd=project
    )
    rules = {
        ".gitignore": "logs/\nlocal.py\n*.key\n!keep.key\n/vendor\n/mount\n",
        "runs/.gitignore": "é \\[1\\]\n",
        ".git/info/exclude": "by_exclude\n",
        "../module.git/info/exclude": "by_exclude\n",
        "../.gitconfig": "[include]\n\tpath = more_config\n",
        "../more_config": "[core]\n\texcludesfile = ~/global_ignore\n",
        "../global_ignore": "by_config\n",
    }
    rules |= {f"{name}/.gitignore": "token.py\n" for name in ("nested", "submodule", "../other")}
    write_files(project, rules)
    links = {
        "to_file": "local.py",
        "to_link": "to_file",
        "to_directory": "logs",
        "into_directory": "logs/keep.key",
        "into_ignored_repository": "vendor/x.py",
        "to_other_repository": "../other",
        "mount": "../mounted",
        "through_ignored_link": "mount/x",
        "runs/cycle": "..",
        "dangling": "nothing",
    }
    for name, target in links.items():
        (project / name).symlink_to(target)
    break_git(failure, project, monkeypatch)

    bundle.create_bundle(target := tmp_path / "code")
    assert list_files(target, b"#PRIVATE") == set()
    assert list_files(target, b"#PUBLIC") == {*public[:3], "to_other_repository/code.py"}


def test_gitignore_applies_without_a_repository(project, tmp_path):
    shutil.rmtree(project / ".git")
    bundle.create_bundle(tmp_path / "code")
    assert {path.name for path in (tmp_path / "code").iterdir()} == {
        *bundle.PACKAGES,
        "runs",
        "data.npz",
    }


def test_tracked_file_is_sent_although_a_pattern_matches(project, tmp_path):
    write_files(project, {"logs/y": ""})
    run_command("git", "add", "--force", "logs/x", cwd=project)
    bundle.create_bundle(tmp_path / "code")
    assert list_files(tmp_path / "code/logs") == {"x"}


def test_only_the_script_is_sent_from_an_ignored_directory(project, tmp_path, monkeypatch):
    write_files(project, {"logs/experiment.py": ""})
    monkeypatch.chdir("logs")
    sys.modules["__main__"].__file__ = "experiment.py"
    bundle.create_bundle(tmp_path / "code")
    assert {path.name for path in (tmp_path / "code").iterdir()} == {
        *bundle.PACKAGES,
        "experiment.py",
    }


@pytest.mark.parametrize("location", [".", "logs/site-packages"])
def test_latentsweep_packages_are_sent_without_ignored_files(
    project, tmp_path, monkeypatch, location
):
    monkeypatch.setattr(bundle, "INSTALL_DIRECTORY", installed := project / location)
    expected = {f"{name}/__init__.py" for name in bundle.PACKAGES}
    write_files(installed, dict.fromkeys([*expected, "core/keys.py", "sweeps/.env"], "#PACKAGE"))
    write_files(installed, {"core/.gitignore": "keys.py"})
    bundle.create_bundle(tmp_path / "code")
    assert list_files(tmp_path / "code", b"#PACKAGE") == expected


def test_included_paths_are_sent(project, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_FILE_BYTES", 1)
    write_files(project, {"logs/.hidden": "12345", "../library/tools.py": "12345"})
    (project / "logs/link").symlink_to("../local.py")
    bundle.create_bundle(tmp_path / "code", include=["logs/", str(project / ".env"), "../library"])
    expected = {"runs/my sweep.py", "logs/x", ".env", "library/tools.py"}
    sent_files = list_files(tmp_path / "code")
    assert {name for name in sent_files if not name.startswith(bundle.PACKAGES)} == expected


def test_missing_include_raises_bad_input(project, tmp_path):
    with pytest.raises(BadInput, match=r"--include loacl\.py: there is no such file"):
        bundle.create_bundle(tmp_path / "code", include=["loacl.py"])


@pytest.mark.parametrize(
    ("source", "path"),
    [
        ("import local", "local.py"),
        ("def train():\n    from local import value", "local.py"),
        ("from package.model import fit", "package/local.py"),
        ("import logs.parser", "logs/parser.py"),
    ],
)
def test_import_of_an_unsent_file_raises_bad_input_that_suggests_include(
    project, tmp_path, source, path
):
    files = {"package/__init__.py": "", "package/model.py": "from . import local"}
    write_files(project, files | {path: "", "runs/my sweep.py": source})
    with pytest.raises(BadInput, match=f"imports {project / path}, .* --include {path}$"):
        bundle.create_bundle(tmp_path / "rejected")
    bundle.create_bundle(tmp_path / "code", include=[path])
    assert (tmp_path / "code" / path).exists()


def test_dynamic_import_of_an_unsent_file_raises_bad_input(project, tmp_path):
    importlib.import_module("local")
    try:
        with pytest.raises(BadInput, match=r"--include local\.py"):
            bundle.create_bundle(tmp_path / "code")
    finally:
        del sys.modules["local"]


def test_optional_import_of_an_unsent_file_prints_a_notice(project, tmp_path, capsys):
    source = "try:\n    import local\nexcept ImportError:\n    pass\n"
    source += "if TYPE_CHECKING:\n    import logs.hints"
    write_files(project, {"runs/my sweep.py": source, "logs/hints.py": ""})
    bundle.create_bundle(tmp_path / "code")
    assert "--include local.py" in capsys.readouterr().err
    assert not (tmp_path / "code/local.py").exists()


def test_external_module_missing_on_the_cluster_raises_bad_input(project, tmp_path, monkeypatch):
    write_files(tmp_path / "library", {"toolbox/__init__.py": "", "toolbox/model.py": ""})
    write_files(project, {"runs/my sweep.py": "import json, numpy, toolbox.model"})
    monkeypatch.syspath_prepend(tmp_path / "library")
    bundle.create_bundle(tmp_path / "available", find_missing_modules=lambda paths: [])
    with pytest.raises(BadInput, match=r"outside .* --include \.\./library/toolbox$") as error:
        bundle.create_bundle(tmp_path / "rejected", find_missing_modules=list)
    assert len(str(error.value).splitlines()) == 1
    bundle.create_bundle(
        tmp_path / "code", include=["../library/toolbox"], find_missing_modules=list
    )
    assert Path(tmp_path, "code/toolbox/model.py").exists()
