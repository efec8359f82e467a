"""The reference tables list the public interface, and nothing that does not exist."""

import annotationlib
import dataclasses
import inspect
import re
import sys

import pytest

import analysis
from analysis.schema import TrialRecord
from analysis.stats.ablation import Ablation
from analysis.stats.confirmation import Verdict
from analysis.stats.sensitivity import Sensitivity
from core.bgwm.custom_losses import Step
from core.factored.representations import Batch, Representation
from sweeps import Sweep, load_encoder, load_weights
from tests.docs.markdown import DOCS, extract_table_names
from trainables import LongTrainer, Outcome, Run, Trainer

REFERENCE = DOCS / "reference.md"


def get_public_names(cls):
    """Return the public methods, attributes and annotated fields that `cls` itself declares."""
    names = {*vars(cls), *inspect.get_annotations(cls, format=annotationlib.Format.STRING)}
    return {name for name in names if not name.startswith("_")}


@pytest.mark.parametrize("cls", [Sweep, Outcome, Batch])
def test_dataclass_fields_are_documented(cls):
    expected = {field.name for field in dataclasses.fields(cls)}
    assert extract_table_names(REFERENCE, cls.__name__) == expected


@pytest.mark.parametrize("cls", [Trainer, LongTrainer, Run])
def test_trainer_hooks_are_documented(cls):
    inherited = get_public_names(Trainer) if cls is LongTrainer else set()
    assert extract_table_names(REFERENCE, cls.__name__) == get_public_names(cls) - inherited


def test_representation_hooks_are_documented():
    assert extract_table_names(REFERENCE, "Representation") >= get_public_names(Representation)


def test_bgwm_loss_fields_are_documented():
    assert extract_table_names(REFERENCE, "A BGWM loss") == set(Step._fields)


@pytest.mark.parametrize(
    ("function", "heading"),
    [
        (load_weights, "load_weights and load_encoder"),
        (load_encoder, "load_weights and load_encoder"),
        (analysis.load, "analysis.load"),
    ],
)
def test_loader_parameters_are_documented(function, heading):
    assert extract_table_names(REFERENCE, heading) == set(inspect.signature(function).parameters)


@pytest.mark.parametrize("cls", [TrialRecord, Verdict, Sensitivity, Ablation])
def test_documented_result_attributes_exist(cls):
    documented = extract_table_names(REFERENCE, cls.__name__)
    assert documented
    assert documented <= get_public_names(cls)


def test_script_options_are_documented(capsys, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "__doc__", None)  # It is part of the help text.
    monkeypatch.setenv("COLUMNS", "200")
    with pytest.raises(SystemExit):
        Sweep(name="help", trainable="bgwm", space={}).main(["--help"])
    help_text = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)
    expected = set(re.findall(r"--[a-z][a-z-]*", help_text)) - {"--help"}
    assert extract_table_names(DOCS / "sweeps.md", "Script options") == expected
