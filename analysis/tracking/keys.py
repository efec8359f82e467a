"""The tag names and metric keys under which a sweep is stored in MLflow."""

import re

from analysis.schema import State

SWEEP_TAG = "latentsweep.sweep"  # on the parent run: the sweep's unique id
LAST_RUN_TAG = "latentsweep.last_run"  # on the experiment: an ISO time
PARENT_TAG = "mlflow.parentRunId"
TRIAL_TAG = "latentsweep.trial"
REVISION_TAG = "latentsweep.revision"
FAILURE_TAG = "latentsweep.failure"
FAILURE_KIND_TAG = "latentsweep.failure_kind"
TRIAL_TIMEOUT_TAG = "latentsweep.trial_timeout"
CONFIG_TAG = "latentsweep.config"  # followed by .0, .1, ...: the chunks of one JSON object
NOTE_TAG = "mlflow.note.content"  # the description that MLflow's UI shows and lets users edit
VERDICT_TAG = "latentsweep.verdict"  # on the parent run: the part of its note that is generated
PREVIOUS_NOTE_TAG = "latentsweep.previous_note"
STATUSES: dict[State, str] = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}

MAX_KEY_LENGTH = 250
_SEED_KEY = re.compile(r"seed_(\d+)/(.*)")
_NEEDS_ESCAPE = re.compile(
    r"""
      [^\w.\-\ /]            # MLflow rejects these characters
    | (?<!\w)/ | /(?!\w)     # a key must be a plain relative path
    | ^[.\ ] | \ $
    | _(?=x[0-9A-F]+(?!\w)|x[0-9A-F]+_)  # would be parsed as an escape
    | ^s(?=eed_\d+/)         # would be parsed as a per-seed key
    """,
    re.VERBOSE,
)


def encode_key(name: str) -> str:
    """Return `name` escaped as a valid MLflow key: `acc@1` becomes `acc_x40_1`."""
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):X}_", name)


def decode_key(key: str) -> str:
    return re.sub(r"_x([0-9A-F]+)_", lambda match: chr(int(match[1], 16)), key)


def get_seed_key(seed: int, metric: str) -> str:
    return f"seed_{seed}/{encode_key(metric)}"


def split_seed_key(key: str) -> tuple[int, str] | None:
    """Return the seed and metric name in `key`, or None if it is not a per-seed key."""
    match = _SEED_KEY.fullmatch(key)
    return (int(match[1]), decode_key(match[2])) if match else None


def get_log10_key(name: str) -> str:
    return f"log10_{name}"


def is_valid_name(name: str) -> bool:
    """Return whether `name` is nonempty and fits in an MLflow key with a seed prefix."""
    return bool(name) and len(encode_key(name)) <= MAX_KEY_LENGTH - len("seed_999/")
