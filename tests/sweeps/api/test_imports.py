"""Tests that each entry point imports only the packages that it needs."""

import json
import sys

import pytest

from tests.support import run_command

PREAMBLE = """
import atexit, json, sys
from pathlib import Path
atexit.register(lambda: Path("modules.json").write_text(json.dumps(list(sys.modules))))
"""
FUNCTION_SWEEP = """
from sweeps import Sweep

def train(config, seed):
    return {"score": 1}

Sweep(name="s", trainable=train, space={}, maximize="score", seeds=1, confirm_seeds=0).main()
"""
HEAVY_PACKAGES = {"core", "mlflow", "optuna", "pandas", "ray", "torch"}


def list_imported_modules(source, directory, *argv, status=0):
    (directory / "script.py").write_text(PREAMBLE + source)
    run_command(sys.executable, "script.py", *argv, cwd=directory, status=status)
    return set(json.loads((directory / "modules.json").read_text()))


def test_engine_imports_neither_core_nor_torch(tmp_path):
    modules = list_imported_modules("import sweeps.engine.driver", tmp_path)
    assert not modules & {"core", "torch", "sweeps.api"}


def test_public_api_imports_no_heavy_package(tmp_path):
    assert not list_imported_modules("from sweeps import *", tmp_path) & HEAVY_PACKAGES


@pytest.mark.parametrize(("argv", "status"), [(["--help"], 0), (["list"], 2), (["status", "s"], 2)])
def test_status_commands_import_no_heavy_package(tmp_path, argv, status):
    source = "from sweeps.cli import app; app()"
    assert not list_imported_modules(source, tmp_path, *argv, status=status) & HEAVY_PACKAGES


def test_function_sweep_does_not_import_core(tmp_path):
    assert "core" not in list_imported_modules(FUNCTION_SWEEP, tmp_path)
