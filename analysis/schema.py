"""The data model that the engine writes and the analysis reads. Field names are stored."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import BaseModel

Stage = Literal["search", "confirm"]
State = Literal["complete", "pruned", "failed"]

INDEX_COLUMNS = ("trial", "seed", "stage", "state")
# The trial number under which the defaults are confirmed if no search trial had them.
DEFAULTS_TRIAL = -1


def format_value(value: Any) -> str:
    """Return the label of a config value: a string unchanged, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def is_same_value(left: Any, right: Any) -> bool:
    """Return whether two config values are equal or have the same label.

    For example, 1 matches 1.0, a tuple matches its list, and a value matches its label.
    """
    return bool(left == right) or format_value(left) == format_value(right)


class Dimension(BaseModel, frozen=True):
    """One searched field: a range with both ends included, or a list of choices."""

    name: str
    kind: Literal["float", "int", "choice", "grid"]  # each value of a grid is tried equally often
    low: float = 0
    high: float = 0
    log: bool = False
    step: float | None = None  # None for a continuous range
    choices: tuple[Any, ...] = ()

    @property
    def size(self) -> float:
        """The number of values, which is infinite for a continuous range."""
        if self.choices:
            return len(self.choices)
        return round((self.high - self.low) / self.step) + 1 if self.step else math.inf

    @property
    def is_numeric(self) -> bool:
        return all(type(choice) in (int, float) for choice in self.choices)

    def get_value_at(self, index: int) -> Any:
        """Return the value at `index` of a finite dimension."""
        if self.choices:
            return self.choices[index]
        return self.restore_value(self.low + index * (self.step or 0))

    def restore_value(self, stored: Any) -> Any:
        """Return the value to train with, given its label or its JSON form."""
        if self.choices:
            matches = [choice for choice in self.choices if is_same_value(choice, stored)]
            # [1] == [1.0], but they are different choices.
            return next(
                (choice for choice in matches if format_value(choice) == format_value(stored)),
                matches[0],
            )
        if self.kind == "int":
            return round(float(stored))
        return float(f"{float(stored):.12g}") if self.step else float(stored)

    def contains_value(self, value: Any) -> bool:
        if self.choices:
            return any(is_same_value(choice, value) for choice in self.choices)
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return False
        step_count = (value - self.low) / self.step if self.step else 0
        return math.isclose(step_count, round(step_count), abs_tol=1e-9)

    def __str__(self) -> str:
        if self.choices:
            return ",".join(map(format_value, self.choices))
        prefix = ("log:" if self.log else "") + ("int:" if self.kind == "int" else "")
        default_step = 1 if self.kind == "int" else None
        step = "" if self.step == default_step else f" in steps of {self.step:g}"
        return f"{prefix}{self.low:.12g}:{self.high:.12g}{step}"


class Objective(BaseModel, frozen=True):
    """A metric and the direction in which it is optimized."""

    metric: str
    direction: Literal["maximize", "minimize"]

    @property
    def sign(self) -> int:
        """1 to maximize and -1 to minimize, so that a higher `sign * score` is better."""
        return 1 if self.direction == "maximize" else -1

    def __str__(self) -> str:
        return f"{self.direction} {self.metric}"


class CodeChange(BaseModel, frozen=True):
    """A change of the trainable's code that the user accepted with --accept-code-change."""

    changes: tuple[str, ...]  # each names one function, constant, module or environment
    finished_trial_count: int  # search trials that had finished with the earlier code


class SweepSpec(BaseModel, frozen=True):
    """The definition of a sweep: its trainable, search space, objectives and fixed fields."""

    name: str
    trainable: str
    dimensions: tuple[Dimension, ...]
    objectives: tuple[Objective, ...]
    seeds: tuple[int, ...]  # the seeds of the search stage, shared by all trials
    fixed: dict[str, Any]  # every field that is not searched
    # Searched field -> choice label -> the values in `fixed` that this choice overrides.
    implied: dict[str, dict[str, dict[str, Any]]] = {}
    inputs: dict[str, str] = {}  # a digest of each file or data set that it trains on
    defaults: dict[str, Any] = {}  # the trainable's default values
    defaults_label: str = "the defaults"
    # The argv that trains one config, without its --set options. Formatted with `trial` and `seed`.
    command: tuple[str, ...] = ()
    # Searched field -> a value's label -> the VALUE of --set, where the label is not parsed as it.
    set_values: dict[str, dict[str, str]] = {}
    cast_fields: tuple[str, ...] = ()  # ranges whose values need int(...) or float(...) in --set
    is_function: bool = True  # the trainable can be called with a config and a seed
    call: str = ""  # the Python source of that call, formatted with `config` and `seed`
    # Field -> a value's label -> its Python literal, where JSON does not preserve the value.
    literals: dict[str, dict[str, str]] = {}
    code_changes: tuple[CodeChange, ...] = ()

    @property
    def searched(self) -> list[str]:
        """The names of the searched fields."""
        return [dimension.name for dimension in self.dimensions]

    @property
    def baseline(self) -> dict[str, Any] | None:
        """The defaults of the searched fields, if each has one."""
        if not self.searched or not self.defaults.keys() >= set(self.searched):
            return None
        return {name: self.defaults[name] for name in self.searched}

    def build_config(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return the config for `params`, given the changes that each choice implies alone."""
        config = dict(self.fixed)
        for name, by_choice in self.implied.items():
            config |= by_choice.get(format_value(params[name]), {})
        return {**config, **params}

    def get_trial_config(self, record: TrialRecord) -> dict[str, Any]:
        """Return the full config that `record` was trained with."""
        if record.implied is None:
            return self.build_config(record.params)
        return self.fixed | record.implied | record.params

    def is_baseline(self, params: Mapping[str, Any]) -> bool:
        baseline = self.baseline
        return baseline is not None and all(is_same_value(params[n], baseline[n]) for n in baseline)

    def get_trial_label(self, record: TrialRecord) -> str:
        """Return "trial N", or `defaults_label` if `record` has the default parameters."""
        if record.trial == DEFAULTS_TRIAL or self.is_baseline(record.params):
            return self.defaults_label
        return f"trial {record.trial}"

    def select_best_trial(self, records: Iterable[TrialRecord]) -> TrialRecord | None:
        """Return the complete record with the best mean of the first objective, if any.

        A tie goes to the defaults, and then to the earlier record.
        """
        objective = self.objectives[0]

        def get_rank(record: TrialRecord) -> tuple[float, bool]:
            scores = [metrics[objective.metric] for metrics in record.seeds.values()]
            mean = sum(score / len(scores) for score in scores)
            return objective.sign * mean, self.is_baseline(record.params)

        return max((r for r in records if r.state == "complete"), key=get_rank, default=None)

    def get_column(self, metric: str) -> str:
        """Return the table column of `metric`, with a suffix if a field has the same name."""
        is_reserved = metric in INDEX_COLUMNS or metric in self.fixed or metric in self.searched
        return f"{metric} (metric)" if is_reserved else metric


class Failure(BaseModel, frozen=True):
    """The reason why a trial failed."""

    kind: Literal["diverged", "raised", "lost", "timed_out"]  # lost: its process kept crashing
    reason: str
    trial_timeout: float | None = None  # the limit in seconds, if it timed out

    @property
    def headline(self) -> str:
        """The first line of the exception's message, or else the last line of `reason`."""
        lines = self.reason.strip().splitlines()
        frames = [index for index, line in enumerate(lines) if line.startswith('  File "')]
        last_frame_lines = lines[frames[-1] :] if frames and self.kind == "raised" else []
        return next((line for line in last_frame_lines if not line.startswith(" ")), lines[-1])


class TrialRecord(BaseModel, frozen=True):
    """A trial's parameters and its final metrics on each seed of one stage."""

    trial: int
    stage: Stage = "search"
    state: State = "complete"
    params: dict[str, Any]  # the searched fields
    # Fixed fields to which the trainer gave another value in this trial. None in records that
    # were trained with SweepSpec.build_config(params).
    implied: dict[str, Any] | None = None
    seeds: dict[int, dict[str, float]]  # seed -> metric -> value
    failure: Failure | None = None
    started: float = 0  # Unix seconds
    finished: float = 0
    provenance: dict[str, str] = {}  # library versions and git commit when it was trained

    def means(self) -> dict[str, float]:
        """Average the metrics over the seeds.

        Returns:
            The mean of each metric that every seed reported. It is NaN if any seed's value is NaN.
        """
        runs = list(self.seeds.values())
        names = [name for name in runs[0] if all(name in run for run in runs)]
        return {name: sum(run[name] / len(runs) for run in runs) for name in names}
