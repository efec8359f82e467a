"""Pulling and pushing with the real rsync, and an `ssh` that runs its command on this machine."""

import os
import sys
import tarfile
from urllib.parse import unquote

import optuna
import pytest

from analysis.tracking.locations import build_sqlite_uri
from sweeps.cluster import sync
from sweeps.cluster.ssh_client import HeadNode
from sweeps.engine.storage.snapshot import read_database
from sweeps.engine.storage.store import Store
from sweeps.engine.storage.trial_files import TrialFiles
from tests.support import ROOT, require_program
from trainables.errors import BadInput

FAKE_SSH_SCRIPT = """#!/bin/bash
while [[ $1 != head-address ]]; do shift; done
shift
cd "$HEAD_HOME" && HOME=$HEAD_HOME exec sh -c "$*"
"""


@pytest.fixture
def head(tmp_path, monkeypatch):
    require_program("rsync")
    (tmp_path / "head/.latentsweep").mkdir(parents=True)
    (tmp_path / "head/.latentsweep/venv").symlink_to(sys.prefix)
    (tmp_path / "ssh").write_text(FAKE_SSH_SCRIPT)
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("HEAD_HOME", str(tmp_path / "head"))
    return HeadNode({"cluster_name": "test", "auth": {"ssh_user": "me"}}, "node", "head-address")


@pytest.fixture
def directories(tmp_path):
    """Return the sweep's directory in a populated store, on the head, and in an empty store."""
    with tarfile.open(ROOT / "tests/stores/format_1.tar.xz") as archive:
        archive.extractall(tmp_path / "source")
    results = next((tmp_path / "source").rglob("results"))
    name = unquote(min(results.glob("*/trials/*/*")).parents[2].name)
    roots = results.parent, tmp_path / "head/latentsweep", tmp_path / "empty"
    return [Store(root).prepare_directory(name) for root in roots]


def write_file(path, content="user content"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def read_trial_files(directory):
    roots = directory.trials, *directory.path.glob("confirm-*")
    paths = [path for root in roots for path in TrialFiles(root).find_files()]
    return {path.relative_to(directory.path): path.read_bytes() for path in paths}


def test_user_files_are_neither_copied_nor_overwritten(head, directories, tmp_path):
    source, remote, target = directories
    names = "notes.txt", "trials/0/notes.txt", "trials/best/weights.npz", "report/custom.html"
    for name in names:
        write_file(source.path / name)
    sync.push_sweep(head, source)
    assert not any((remote.path / name).exists() for name in names)

    (tmp_path / "disk").mkdir()
    target.trials.symlink_to(tmp_path / "disk")
    for name in names:
        write_file(remote.path / name, "remote content")
        write_file(target.path / name)
    write_file(target.log, "local\n")
    for remote_log in "first\npart", "first\npartial\nfirst\n":
        write_file(remote.log, remote_log)
        assert sync.pull_sweep(head, target)
    assert {(target.path / name).read_text() for name in names} == {"user content"}
    assert target.log.read_text() == "local\nfirst\npartial\nfirst\n"
    assert target.trials.is_symlink()
    assert read_trial_files(target) == read_trial_files(source) != {}
    assert read_database(target).entries == read_database(source).entries


def test_trial_files_without_a_sweep_are_not_overwritten(head, directories):
    source, remote, target = directories
    name = min(read_trial_files(source))
    for directory in remote, target:
        write_file(directory.path / name)
    sync.push_sweep(head, source)
    for transfer in sync.pull_sweep, sync.push_sweep:
        with pytest.raises(BadInput, match="which this sweep did not write"):
            transfer(head, target)
    assert (remote.path / name).read_text() == (target.path / name).read_text() == "user content"


def test_foreign_study_is_not_overwritten(head, directories):
    source, remote, target = directories
    optuna.create_study(storage=build_sqlite_uri(remote.study)).ask()
    content = remote.study.read_bytes()
    with pytest.raises(BadInput, match="belongs to another program"):
        sync.push_sweep(head, source)
    remote.study.rename(target.study)
    sync.push_sweep(head, source)
    with pytest.raises(BadInput, match=r"already holds study\.db"):
        sync.pull_sweep(head, target)
    assert target.study.read_bytes() == content
