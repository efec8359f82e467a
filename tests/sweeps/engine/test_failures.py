import math

import pytest

from analysis.schema import Failure, Objective
from sweeps.engine.failures import create_crash_failure, find_failure
from trainables.protocol import Outcome


def test_headline_is_the_first_line_of_the_exception():
    reason = 'Traceback:\n  File "a.py", line 1\n    f()\nRuntimeError: CUDA error\nFor help, see'
    assert Failure(kind="raised", reason=reason).headline == "RuntimeError: CUDA error"


@pytest.mark.parametrize(
    ("second_outcome", "expected_kind"),
    [
        (Outcome({"score": 1}), "diverged"),
        (Outcome({"loss": 1}), "raised"),
        (Outcome(error="ValueError"), "raised"),
    ],
)
def test_error_on_any_seed_takes_precedence_over_divergence(second_outcome, expected_kind):
    outcomes = {0: Outcome({"score": math.nan}), 1: second_outcome}
    objectives = [Objective(metric="score", direction="maximize")]
    assert find_failure(outcomes, objectives).kind == expected_kind


@pytest.mark.parametrize(
    ("reason", "expected_headline"),
    [
        ("killed", "Its worker died 3 times."),
        ("OSError: first\nMemoryError\ndetails", "Its worker died 3 times. MemoryError"),
    ],
)
def test_crash_headline_names_the_last_error(reason, expected_headline):
    assert create_crash_failure(reason, crash_count=3).headline == expected_headline
