"""Assembling a Plan from a Sweep and its --set and --search options."""

from collections.abc import Sequence
from typing import Any

from analysis.schema import INDEX_COLUMNS, Dimension, Objective, SweepSpec
from analysis.tracking import keys
from sweeps.engine.options import resolve_options
from sweeps.engine.plan import Plan
from sweeps.engine.validation import build_type_error
from sweeps.planning import limits, reproduce_command, spaces
from sweeps.planning.arguments import normalize_arguments
from sweeps.planning.configs import ResolvedSpace, SpaceResolver
from sweeps.planning.declaration import SweepDeclaration
from sweeps.planning.overrides import create_field_parser, parse_overrides
from sweeps.planning.starting_points import resolve_starting_points
from trainables.errors import BadInput
from trainables.function import FunctionTrainer, get_signature
from trainables.generator import GeneratorTrainer, takes_checkpoint
from trainables.isolation.pickling import find_pickling_error
from trainables.names import match_name, normalize_name
from trainables.protocol import Config, Trainer

MAX_DIMENSIONS = 64


def make_plan(
    sweep: SweepDeclaration,
    sets: Sequence[str] = (),
    searches: Sequence[str] = (),
    script: Sequence[str] = (),
) -> Plan:
    """Validate `sweep` and return its plan.

    Args:
        sweep: The sweep, with the command line's run options applied.
        sets: The KEY=VALUE arguments of --set.
        searches: The KEY=SPEC arguments of --search.
        script: The command that runs this sweep, or () if it has none.

    Raises:
        BadInput: An argument or override is invalid.
    """
    sweep = normalize_arguments(sweep)
    options = resolve_options(sweep)
    declared_trainer = _create_trainer(sweep)
    fields = _list_fields(sweep, declared_trainer)
    declared_space = _parse_space(sweep, fields)
    parsers = {
        name: create_field_parser(name, declared_space, declared_trainer.defaults)
        for name in fields
    }
    overrides = parse_overrides(sets, searches, parsers)
    dimensions, settings = _split_space(declared_space | overrides)

    resolver = SpaceResolver(declared_trainer, dimensions, settings)
    space = resolver.resolve_space()
    trainer = declared_trainer.prepared(space.boundary_configs)
    if error := find_pickling_error(trainer):
        raise BadInput(f"{trainer.name} cannot be sent to a worker: {error}")
    objectives = _resolve_objectives(sweep, trainer, space.boundary_configs)
    searched_names = [dimension.name for dimension in dimensions]
    metric_names = [objective.metric for objective in objectives]
    for name in [*searched_names, *space.fixed, *metric_names]:
        if not keys.is_valid_name(name):
            raise BadInput(f"The name {name!r:.60} is empty, or too long for MLflow.")

    is_function = not isinstance(sweep.trainable, str | Trainer)
    spec = SweepSpec(
        name=sweep.name,
        trainable=trainer.name,
        dimensions=tuple(space.dimensions),
        objectives=objectives,
        seeds=tuple(range(sweep.seeds)),
        fixed=space.fixed,
        implied=space.implied,
        inputs=dict(trainer.inputs),
        defaults=_select_defaults(space, trainer, objectives),
        defaults_label=trainer.defaults_label(space.reference_config),
        is_function=is_function,
    )
    if not is_function and reproduce_command.can_train_without_script(
        declared_trainer, list(trainer.inputs), space.boundary_configs
    ):
        spec = reproduce_command.add_train_command(spec, declared_trainer.defaults, list(settings))
    elif script:
        spec = reproduce_command.add_script_command(spec, script, sets, parsers)
    elif is_function:
        spec = reproduce_command.add_function_call(spec, sweep)

    options["trials"] = limits.resolve_trial_count(
        options["trials"], space.dimensions, options["sampler"]
    )
    return Plan(
        description=spec,
        trainer=trainer,
        starting_points=resolve_starting_points(
            sweep.starting_points, resolver, space, fields, overrides
        ),
        settings=settings,
        **options,
    )


def _create_trainer(sweep: SweepDeclaration) -> Trainer:
    trainable = sweep.trainable
    if isinstance(trainable, str | Trainer):
        if sweep.defaults or sweep.steps is not None:
            name = "defaults" if sweep.defaults else "steps"
            raise BadInput(f"`{name}` is for a function. Set a model's fields in `space`.")
        if isinstance(trainable, Trainer):
            return trainable
        from trainables.built_in import (
            BUILT_IN_TRAINERS,
        )  # It loads `core`, which a function does not need.

        return BUILT_IN_TRAINERS[match_name(trainable, BUILT_IN_TRAINERS, "trainable")]
    try:
        get_signature(trainable)
    except TypeError, ValueError:
        raise build_type_error("trainable", "a function f(config, seed)", trainable) from None
    defaults = {name: spaces.to_storable(name, value) for name, value in sweep.defaults.items()}
    if sweep.steps is not None:
        return GeneratorTrainer(trainable, defaults, sweep.steps)
    if takes_checkpoint(trainable):
        raise BadInput("Checkpoints need `steps`, the number of times that the function yields.")
    return FunctionTrainer(trainable, defaults)


def _list_fields(sweep: SweepDeclaration, trainer: Trainer) -> Sequence[str]:
    fields = trainer.fields or list({**sweep.space, **trainer.defaults})
    for name in fields:
        if name in INDEX_COLUMNS or not isinstance(name, str) or not name:
            raise BadInput(
                f"A field cannot be named {name!r}. Names must be non-empty strings other than "
                f"{', '.join(INDEX_COLUMNS)}."
            )
    space_names = {normalize_name(name): name for name in sweep.space}
    for name in sweep.defaults:
        if name not in sweep.space and normalize_name(name) in space_names:
            raise BadInput(
                f"`defaults` has {name!r}, but `space` has {space_names[normalize_name(name)]!r}."
            )
    return fields


def _parse_space(sweep: SweepDeclaration, fields: Sequence[str]) -> dict[str, Any]:
    """Return a Dimension or a fixed value for each field of `sweep.space`."""
    space: dict[str, Any] = {}
    for raw_name, value in sweep.space.items():
        name = match_name(raw_name, fields, "field")
        if name in space:
            raise BadInput(f"`space` has {name} twice, the second time as {raw_name!r}.")
        if spaces.is_searched(value):
            space[name] = spaces.convert_tune_domain(name, value)
        else:
            space[name] = spaces.to_builtin(value)
    return space


def _split_space(space: dict[str, Any]) -> tuple[list[Dimension], Config]:
    """Return the searched dimensions and the fixed settings."""
    dimensions = [value for value in space.values() if isinstance(value, Dimension)]
    if len(dimensions) > MAX_DIMENSIONS:
        raise BadInput(f"At most {MAX_DIMENSIONS} fields can be searched, not {len(dimensions)}.")
    settings = {name: value for name, value in space.items() if not isinstance(value, Dimension)}
    return dimensions, settings


def _select_defaults(
    space: ResolvedSpace, trainer: Trainer, objectives: Sequence[Objective]
) -> Config:
    """Return the defaults, without those outside the space if the baseline lacks an objective."""
    metrics = trainer.metrics_of(space.reference_config)
    if not metrics or all(objective.metric in metrics for objective in objectives):
        return space.defaults
    excluded_names = {
        dimension.name
        for dimension in space.dimensions
        if not dimension.contains_value(space.defaults.get(dimension.name))
    }
    return {name: value for name, value in space.defaults.items() if name not in excluded_names}


def _resolve_objectives(
    sweep: SweepDeclaration, trainer: Trainer, configs: list[Config]
) -> tuple[Objective, ...]:
    maximize = sweep.maximize or (() if sweep.minimize else trainer.objective(configs))
    objectives = tuple(
        Objective(
            metric=match_name(name, trainer.metrics, "metric") if trainer.metrics else name,
            direction=direction,
        )
        for direction, names in (("maximize", maximize), ("minimize", sweep.minimize))
        for name in ([names] if isinstance(names, str) else names or ())
    )
    for metrics in filter(None, map(trainer.metrics_of, configs)):
        for objective in objectives:
            if objective.metric not in metrics:
                raise BadInput(
                    f"These settings give no {objective.metric}, only: {', '.join(metrics)}."
                )
    if not objectives:
        raise BadInput("Name a metric to `maximize` or `minimize`.")
    if len({objective.metric for objective in objectives}) < len(objectives):
        raise BadInput(f"A metric is named twice: {', '.join(map(str, objectives))}.")
    return objectives
