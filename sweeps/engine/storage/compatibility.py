"""Checks that a rerun is the same experiment as the stored sweep."""

from collections.abc import Iterator, Mapping
from typing import Any

from analysis.schema import DEFAULTS_TRIAL, SweepSpec, format_value, is_same_value
from sweeps.engine.plan import Plan
from sweeps.engine.storage.fingerprint import describe_code_changes
from sweeps.engine.storage.paths import SweepDirectory
from sweeps.engine.storage.snapshot import SEARCH_STUDY, StudySnapshot
from trainables.errors import BadInput
from trainables.protocol import Config

# Older releases stored this name for every functools.partial.
LEGACY_PARTIAL_NAME = "partial"


def require_same_experiment(directory: SweepDirectory, snapshot: StudySnapshot, plan: Plan) -> None:
    if changes := list_differences(snapshot.description, plan):
        raise BadInput(
            f"{directory.path} holds a different experiment:\n  "
            + "\n  ".join(changes)
            + "\nRestore these settings to resume it, or choose another --name (or `name=`)."
        )


def check_code_changes(
    directory: SweepDirectory, snapshot: StudySnapshot, plan: Plan, fingerprint: Mapping[str, str]
) -> list[str]:
    """Return what changed in the trainable's code. Raise BadInput unless `plan` accepts it."""
    # A sweep that was stored without a fingerprint adopts the current one.
    stored_fingerprint = snapshot.definition.get("fingerprint", fingerprint)
    changes = describe_code_changes(stored_fingerprint, fingerprint)
    if changes and not plan.accept_code_change:
        raise BadInput(
            f"{directory.path} holds results of different code:\n  "
            + "\n  ".join(changes)
            + "\nStart a new sweep with another --name (or `name=`). If the change does not affect "
            "the scores, keep the finished trials with --accept-code-change "
            "(or `accept_code_change=True`)."
        )
    return changes


def require_same_configs(
    directory: SweepDirectory,
    snapshot: StudySnapshot,
    plan: Plan,
    checkpointed_params: Mapping[int, Config],
) -> None:
    """Raise BadInput if a stored trial was trained with another config than its parameters give.

    Older releases resolved each searched value separately and merged the results, which is wrong
    where two values interact.
    """
    spec = snapshot.description
    for trial, params, has_failed in _iterate_legacy_trials(snapshot, checkpointed_params):
        try:
            expected = plan.resolve_config(params)
        except BadInput as error:
            if has_failed:
                continue
            changes = [str(error)]
        else:
            changes = [
                f"{name}: was {format_value(value)}, should be {format_value(expected[name])}"
                for name, value in spec.build_config(params).items()
                if name not in params
                and name in expected
                and not is_same_value(value, expected[name])
            ]
        if changes:
            subject = "the defaults" if trial == DEFAULTS_TRIAL else f"trial {trial}"
            settings = ", ".join(f"{name}={format_value(value)}" for name, value in params.items())
            raise BadInput(
                f"In {directory.path}, an earlier latentsweep trained {subject} ({settings}) "
                "with a wrong config:\n  "
                + "\n  ".join(changes)
                + "\nIts results cannot be compared with new ones. "
                "Start a new sweep with another --name (or `name=`)."
            )


def _iterate_legacy_trials(
    snapshot: StudySnapshot, checkpointed_params: Mapping[int, Config]
) -> Iterator[tuple[int, Config, bool]]:
    """Yield (number, params, has_failed) of each trial trained with SweepSpec.build_config."""
    dimensions = snapshot.description.dimensions

    def restore_params(params: Config) -> Config:
        return {
            dimension.name: dimension.restore_value(params[dimension.name])
            for dimension in dimensions
        }

    for record in snapshot.get_records(SEARCH_STUDY, *snapshot.confirmations):
        if record.implied is None:
            is_default = record.trial == DEFAULTS_TRIAL  # which may lie outside the space
            params = record.params if is_default else restore_params(record.params)
            yield record.trial, params, record.state == "failed"
    if "fingerprint" not in snapshot.definition:  # only older releases have run this sweep
        for trial, params in checkpointed_params.items():
            yield trial, restore_params(params), False


def list_differences(stored_spec: SweepSpec, plan: Plan) -> list[str]:
    """Return one line for each setting that makes `plan` a different experiment."""
    # A field that was added to the model after the sweep was stored counts as its default.
    field_names = plan.trainer.fields or ()
    defaults = {name: value for name, value in plan.trainer.defaults.items() if name in field_names}
    stored = _describe_experiment(stored_spec, defaults)
    current = _describe_experiment(plan.description, defaults)
    if stored_spec.trainable == LEGACY_PARTIAL_NAME:
        stored["trainable"] = current["trainable"]
    return [
        f"{key.removeprefix('field ')}: was {stored.get(key, 'absent')}, "
        f"now {current.get(key, 'absent')}"
        for key in stored | current
        if stored.get(key) != current.get(key)
    ]


def _describe_experiment(spec: SweepSpec, defaults: dict[str, Any]) -> dict[str, str]:
    """Return the settings that scores depend on, which exclude the sampler and the budgets."""
    fields = {name: format_value(value) for name, value in (defaults | spec.fixed).items()}
    fields |= {dimension.name: f"searched over {dimension}" for dimension in spec.dimensions}
    fields |= {
        f"{field} with {name}={choice}": format_value(value)
        for name, changes_by_choice in spec.implied.items()
        for choice, changes in changes_by_choice.items()
        for field, value in changes.items()
    }
    return {
        "name": spec.name,
        "trainable": spec.trainable,
        "objective": ", ".join(map(str, spec.objectives)),
        "seeds": str(len(spec.seeds)),
        **{f"digest of {name}": digest for name, digest in spec.inputs.items()},
        **{f"field {name}": value for name, value in fields.items()},
    }
