"""The parts of a trial's record that are stored in its MLflow run's tags."""

import json
from collections.abc import Mapping
from itertools import batched, count, takewhile
from typing import Any

from analysis.escaping import escape_text
from analysis.schema import Failure, TrialRecord, format_value
from analysis.tracking import keys

MAX_VALUE_LENGTH = 4000  # MLflow truncates longer values, from 5,000 characters on older servers


def encode_record_tags(record: TrialRecord) -> dict[str, str]:
    tags: dict[str, str] = {}
    if failure := record.failure:
        tags[keys.FAILURE_KIND_TAG] = failure.kind
        tags[keys.FAILURE_TAG] = escape_text(failure.reason)[-MAX_VALUE_LENGTH:]
        if failure.trial_timeout is not None:
            tags[keys.TRIAL_TIMEOUT_TAG] = repr(failure.trial_timeout)
    config = {} if record.implied is None else {"implied": record.implied}
    labels = map(format_value, record.params.values())
    if any(text != escape_text(text) or len(text) > MAX_VALUE_LENGTH for text in labels):
        config["params"] = record.params  # MLflow's params cannot hold these exactly
    for index, chunk in enumerate(
        batched(json.dumps(config) if config else "", MAX_VALUE_LENGTH, strict=False)
    ):
        tags[f"{keys.CONFIG_TAG}.{index}"] = "".join(chunk)
    return tags


def decode_failure(tags: Mapping[str, str]) -> Failure | None:
    if not {keys.FAILURE_TAG, keys.FAILURE_KIND_TAG} <= tags.keys():
        return None
    return Failure.model_validate(
        {
            "kind": tags[keys.FAILURE_KIND_TAG],
            "reason": tags[keys.FAILURE_TAG],
            "trial_timeout": tags.get(keys.TRIAL_TIMEOUT_TAG),
        }
    )


def decode_config(tags: Mapping[str, str]) -> dict[str, Any]:
    """Return the record's `implied` and `params`, each only if it was stored in the tags."""
    names = takewhile(tags.__contains__, (f"{keys.CONFIG_TAG}.{index}" for index in count()))
    return dict(json.loads("".join(tags[name] for name in names) or "{}"))
