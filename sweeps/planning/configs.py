"""Resolving representative configs of a search space, to validate it before any trial runs."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from analysis.schema import Dimension, format_value, is_same_value
from sweeps.planning import spaces
from trainables.errors import BadInput
from trainables.protocol import Config, Trainer

MAX_COMBINATIONS = 512  # Combinations of the other searched fields that are tried per value.


@dataclass(frozen=True)
class ResolvedSpace:
    dimensions: list[Dimension]  # Each choice is in the trainer's canonical form.
    # Configs inside the space, with each choice and both bounds of each range.
    boundary_configs: list[Config]
    reference_config: Config  # Each searched field has its default, if that is valid.
    fixed: Config
    implied: dict[str, dict[str, Config]]
    defaults: Config


class SpaceResolver:
    """Validates each searched value together with values that the other fields have in trials."""

    def __init__(self, trainer: Trainer, dimensions: Sequence[Dimension], settings: Config) -> None:
        self._trainer = trainer
        self._dimensions = dimensions
        self._settings = settings
        self._boundary_values = {
            dimension.name: spaces.get_boundary_values(dimension) for dimension in dimensions
        }
        self._default_config = self._try_resolve({})
        defaults = self._default_config or trainer.defaults
        self._defaults_in_space = {
            dimension.name: defaults[dimension.name]
            for dimension in dimensions
            if dimension.name in defaults and _contains_default(dimension, defaults[dimension.name])
        }
        self._first_point = {name: values[0] for name, values in self._boundary_values.items()}
        self._last_valid_point = self._first_point

    def find_config(self, values: Config) -> tuple[Config, Config]:
        """Return a point that extends `values` to all searched fields, and its full config.

        Raises:
            BadInput: The first combination's error, if the trainer accepts none.
        """
        errors = []
        for combination in self._generate_combinations(values):
            point = combination | values
            try:
                config = self._trainer.resolve(self._settings | point)
            except BadInput as error:
                errors.append(error)
            else:
                if errors:
                    self._last_valid_point = combination
                return point, config
        raise errors[0]

    def resolve_space(self) -> ResolvedSpace:
        """Validate every choice and range bound, and derive the fields of a SweepSpec."""
        base_point, base_config = self.find_config({})
        dimensions = []
        boundary_configs = []
        conflicting_points = [base_point] if self._default_config is None else []
        for dimension in self._dimensions:
            name = dimension.name
            resolved_values = []
            for value in self._boundary_values[name]:
                config_with_defaults = self._try_resolve({name: value})
                try:
                    point, config = self.find_config({name: value})
                except BadInput:
                    if dimension.choices or config_with_defaults is None:
                        raise
                    continue  # The rest of the range is valid, so only a trial at this bound fails.
                if config_with_defaults is None:
                    conflicting_points.append(point)
                boundary_configs.append(config)
                resolved_values.append((config_with_defaults or config)[name])
            dimensions.append(_normalize_dimension(dimension, resolved_values))

        replacements = self._replace_invalid_defaults(base_point, conflicting_points)
        reference = self._trainer.resolve(self._settings | replacements)
        fixed = {
            name: spaces.to_storable(name, value)
            for name, value in reference.items()
            if name not in self._boundary_values
        }
        defaults = self._trainer.defaults | {
            name: spaces.to_storable(name, value)
            for name, value in reference.items()
            if name not in fixed
        }
        return ResolvedSpace(
            dimensions=dimensions,
            boundary_configs=boundary_configs or [base_config],
            reference_config=reference,
            fixed=fixed,
            implied=self._compute_implied(dimensions, replacements, fixed),
            defaults={name: value for name, value in defaults.items() if name not in replacements},
        )

    def _generate_combinations(self, values: Config) -> Iterator[Config]:
        yield self._first_point
        free_fields = {
            name: candidates
            for name, candidates in self._boundary_values.items()
            if name not in values
        }
        if not free_fields:
            return
        yield self._last_valid_point
        yield self._first_point | self._defaults_in_space
        if math.prod(map(len, free_fields.values())) <= MAX_COMBINATIONS:
            for combination in itertools.product(*free_fields.values()):
                yield self._first_point | dict(zip(free_fields, combination, strict=True))
            return
        rng = random.Random(0)
        for _ in range(MAX_COMBINATIONS):
            yield self._first_point | {
                name: rng.choice(candidates) for name, candidates in free_fields.items()
            }

    def _try_resolve(self, values: Config) -> Config | None:
        """Resolve with the other searched fields at their defaults. Return None if invalid."""
        try:
            return self._trainer.resolve(self._settings | values)
        except BadInput, LookupError, TypeError:  # A searched field may have no default.
            return None

    def _replace_invalid_defaults(self, base_point: Config, conflicts: list[Config]) -> Config:
        """Return in-space values for the fields whose defaults are invalid in this sweep.

        `conflicts` are valid points with a value that is invalid in combination with the defaults.
        """
        replacements = {
            name: value
            for name, value in base_point.items()
            if name not in self._defaults_in_space
            and any(
                self._try_resolve({key: point[key] for key in point if key != name}) is None
                for point in conflicts
            )
        }
        return base_point if self._try_resolve(replacements) is None else replacements

    def _compute_implied(
        self, dimensions: Sequence[Dimension], replacements: Config, fixed: Config
    ) -> dict[str, dict[str, Config]]:
        """Return the changes to `fixed` that each choice causes alone."""
        implied: dict[str, dict[str, Config]] = {}
        for dimension in dimensions:
            for choice in dimension.choices:
                values = {dimension.name: choice}
                config = self._try_resolve(replacements | values) or self.find_config(values)[1]
                changes = {
                    name: spaces.to_storable(name, config[name])
                    for name in fixed
                    if name in config
                    and not is_same_value(spaces.to_builtin(config[name]), fixed[name])
                }
                if changes:
                    implied.setdefault(dimension.name, {})[format_value(choice)] = changes
        return implied


def _contains_default(dimension: Dimension, default: Any) -> bool:
    return dimension.contains_value(spaces.to_storable(dimension.name, default))


def _normalize_dimension(dimension: Dimension, resolved_values: list[Any]) -> Dimension:
    if dimension.kind in ("choice", "grid"):
        return spaces.create_choice_dimension(dimension.name, resolved_values, dimension.kind)
    if dimension.kind == "float" and any(isinstance(value, int) for value in resolved_values):
        raise BadInput(f"{dimension.name} takes integers. Search it as int:{dimension}.")
    return dimension
