"""Checking a sweep's starting points against its search space."""

from collections.abc import Collection, Mapping, Sequence

from analysis.schema import Dimension, format_value, is_same_value
from sweeps.planning import spaces
from sweeps.planning.configs import ResolvedSpace, SpaceResolver
from trainables.errors import BadInput
from trainables.names import match_name
from trainables.protocol import Config


def resolve_starting_points(
    starting_points: Sequence[Mapping[str, object]],
    resolver: SpaceResolver,
    space: ResolvedSpace,
    fields: Collection[str],
    overridden_fields: Collection[str],
) -> tuple[Config, ...]:
    """Return the searched values of each point, without those that the command line excludes."""
    dimensions = {dimension.name: dimension for dimension in space.dimensions}
    points = []
    for starting_point in starting_points:
        point: Config = {}
        for raw_name, raw_value in starting_point.items():
            name = match_name(raw_name, fields, "field in `starting_points`")
            value = spaces.to_storable(name, raw_value)
            if name in overridden_fields and name not in dimensions:
                continue
            try:
                point |= _resolve_value(name, value, dimensions.get(name), resolver, space.fixed)
            except BadInput:
                if name not in overridden_fields:
                    raise
        if point:
            points.append(point)
    return tuple(points)


def _resolve_value(
    name: str, value: object, dimension: Dimension | None, resolver: SpaceResolver, fixed: Config
) -> Config:
    try:
        value = resolver.find_config({name: value})[1][name]
    except BadInput as error:
        raise BadInput(f"`starting_points` has an invalid value: {error}") from None
    if dimension and dimension.contains_value(value):
        return {name: dimension.restore_value(value)}
    if name in fixed and is_same_value(fixed[name], value):
        return {}
    reason = f"outside {dimension}" if dimension else "not searched"
    raise BadInput(f"`starting_points` has {name}={format_value(value)}, which is {reason}.")
