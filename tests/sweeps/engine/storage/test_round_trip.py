"""Records and text that MLflow, UTF-8 or a terminal cannot represent without encoding."""

import pandas as pd
from ray import tune

import analysis
from analysis.schema import Dimension, Failure
from sweeps.cli.status import Status
from sweeps.cluster.results import publish_stored_results
from sweeps.engine.output.log import log_to_file
from sweeps.engine.storage.store import Store
from sweeps.engine.tracking.publisher import Publisher
from tests.fixtures.known_answers import create_record, create_spec
from tests.sweeps.engine.storage.in_process import NAME, create_plan, run_stages

INVALID_TEXT = "a\udc80b\0c"
ESCAPED_TEXT = r"a\udc80b\x00c"


def test_implied_fields_long_settings_and_timeouts_round_trip_through_mlflow(tracked_root):
    choices = ["short", "long" * 3000, "other", "legacy"]
    spec = create_spec(
        [Dimension(name="x", kind="grid", choices=choices)],
        fixed={"size": 0},
        implied={"x": {"other": {"size": 7}, "legacy": {"size": 8}}},
    )
    failure = Failure(kind="timed_out", reason="It timed out.", trial_timeout=1.5)
    records = [
        create_record(
            0, {"x": choices[0]}, [1], implied={"size": "1"}, state="failed", failure=failure
        ),
        create_record(1, {"x": choices[1]}, [1], implied={"size": list(range(3000))}),
        create_record(2, {"x": choices[2]}, [1], implied={}),
        create_record(3, {"x": choices[3]}, [1]),
    ]
    Publisher(Store(tracked_root), spec, "id").publish_records(records)
    loaded = analysis.load("synthetic", tracked_root)
    assert loaded.records == records
    pd.testing.assert_frame_equal(loaded.table, analysis.Results(spec, records).table)


def test_surrogates_and_nul_are_escaped_in_mlflow_report_and_log(tracked_root, capsys):
    def train(config, seed):
        if config["text"] == "raise":
            raise ValueError(INVALID_TEXT)
        return {"score": len(config["text"]), INVALID_TEXT: 1}

    space = {"text": tune.grid_search(["raise", "a", INVALID_TEXT]), "fixed": INVALID_TEXT}
    expected = run_stages(tracked_root, create_plan(trainable=train, space=space))
    store = Store(tracked_root)
    directory = store.get_directory(NAME)
    with log_to_file(directory.log):
        publish_stored_results(store, directory, running=False, publish=True, quiet=False)

    captured = capsys.readouterr()
    assert "could not" not in captured.err and f"(text={ESCAPED_TEXT}) scores 5" in captured.out
    report_text = (directory.report / "report.html").read_text()
    for text in report_text, directory.log.read_text(), "".join(Status(directory).format_lines()):
        assert f"ValueError: {ESCAPED_TEXT}" in text and "\0" not in text
    loaded = analysis.load(NAME, tracked_root)
    assert loaded.best.params == expected.best.params == {"text": INVALID_TEXT}
    expected_failures = [record.failure for record in expected.search]
    assert [record.failure for record in loaded.search] == expected_failures
