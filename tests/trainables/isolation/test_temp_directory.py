import tempfile
from pathlib import Path

import pytest

from trainables.errors import BadInput
from trainables.isolation import temp_directory
from trainables.isolation.temp_directory import get_socket_directory


@pytest.fixture
def long_tmpdir(tmp_path, monkeypatch):
    (directory := tmp_path / ("x" * 110)).mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.delenv("RAY_TMPDIR", raising=False)


def test_first_short_directory_is_chosen(long_tmpdir, monkeypatch):
    assert get_socket_directory() == Path("/tmp")
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        monkeypatch.setenv("TMPDIR", short)
        assert get_socket_directory() == Path(short)
        monkeypatch.setenv("RAY_TMPDIR", f"{short}/new")
        assert get_socket_directory() == Path(short, "new") and Path(short, "new").is_dir()


def test_no_usable_directory_raises_bad_input(long_tmpdir, monkeypatch):
    monkeypatch.setattr(temp_directory, "SYSTEM_DIRECTORIES", ())
    with pytest.raises(BadInput, match="Set RAY_TMPDIR"):
        get_socket_directory()
