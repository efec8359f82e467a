"""Describes the values of fields that are not searched, which a trainer may derive per trial."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from analysis.schema import SweepSpec, TrialRecord, format_value

MAX_LISTED_VALUES = 8
MAX_LISTED_CHOICES = 8


def describe_fixed_fields(description: SweepSpec, records: Sequence[TrialRecord]) -> dict[str, str]:
    """Return each fixed field's value or, if trials differ, its values and where they apply."""
    configs = [description.get_trial_config(record) for record in records]
    return {
        name: _describe_field(description, name, configs) if configs else format_value(value)
        for name, value in description.fixed.items()
    }


def _describe_field(description: SweepSpec, name: str, configs: list[dict[str, Any]]) -> str:
    if all(config[name] is configs[0][name] for config in configs):  # fast path
        return format_value(configs[0][name])
    labels = [format_value(config[name]) for config in configs]
    distinct = list(dict.fromkeys(labels))
    if len(distinct) == 1:
        return distinct[0]
    if len(distinct) > MAX_LISTED_VALUES:
        return f"varies by trial, with {len(distinct):,} values"
    for dimension in description.dimensions:
        if not dimension.choices:
            continue
        pairs = dict.fromkeys(
            zip((format_value(config[dimension.name]) for config in configs), labels, strict=True)
        )
        choices_by_value = defaultdict(list)
        for choice, value in pairs:
            choices_by_value[value].append(choice)
        if len(pairs) == len(dict(pairs.keys())):  # this field alone determines the value
            return "; ".join(
                f"{value} with {dimension.name}={_join_choices(choices)}"
                for value, choices in choices_by_value.items()
            )
    return f"varies by trial: {', '.join(distinct)}"


def _join_choices(choices: list[str]) -> str:
    hidden_count = len(choices) - MAX_LISTED_CHOICES
    suffix = f" and {hidden_count} more" if hidden_count > 0 else ""
    return ", ".join(choices[:MAX_LISTED_CHOICES]) + suffix
