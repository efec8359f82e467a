"""--set and --search, parsed according to what a sweep declares for each field."""

from collections.abc import Mapping, Sequence
from typing import Any

from analysis.schema import Dimension
from sweeps.planning import spaces
from trainables.errors import BadInput
from trainables.field_values import FieldParser
from trainables.inputs import parse_assignments, parse_value, split_items


def create_field_parser(
    name: str, space: Mapping[str, Any], defaults: Mapping[str, Any]
) -> FieldParser:
    """`space` maps each field of the script's space to a Dimension or a fixed value."""
    values = [space[name]] if name in space else []
    requires_integer = False
    if isinstance(dimension := space.get(name), Dimension):
        values = list(spaces.get_boundary_values(dimension))
        requires_integer = dimension.kind == "int"
    if name in defaults:
        values.append(defaults[name])
    return FieldParser(name, values, requires_integer)


def parse_overrides(
    sets: Sequence[str], searches: Sequence[str], parsers: Mapping[str, FieldParser]
) -> dict[str, Any]:
    """Return a value or a Dimension for each field that the command line names."""
    values = parse_assignments(sets, parsers, "--set")
    specs = parse_assignments(searches, parsers, "--search")
    if conflicts := values.keys() & specs.keys():
        raise BadInput(f"{', '.join(sorted(conflicts))} is passed to both --set and --search.")
    settings = {name: parsers[name].parse_text(text) for name, text in values.items()}
    dimensions = {name: _parse_dimension(parsers[name], spec) for name, spec in specs.items()}
    return settings | dimensions


def _parse_dimension(parser: FieldParser, spec: str) -> Dimension:
    name = parser.name
    items = split_items(spec)
    if len(items) == 1 and not parser.is_declared(spec):
        is_bracketed = spec.lstrip().startswith(("[", "(", "{"))
        if is_bracketed and not parser.types & {"list", "dict"}:
            raise BadInput(
                f"--search {name}={spec} is refused: it takes values without brackets, as in a,b,c."
            )
        if ":" in spec and not is_bracketed and not spec.lstrip().startswith(("'", '"')):
            return _parse_range(parser, spec)
    texts = [item if parser.is_declared(item) else item.strip() for item in items if item.strip()]
    return spaces.create_choice_dimension(name, map(parser.parse_text, texts), "choice")


def _parse_range(parser: FieldParser, spec: str) -> Dimension:
    name = parser.name
    parts = [part.strip().lower() for part in spec.split(":")]
    flags = set(parts[:-2])
    bounds = [parse_value(part) for part in parts[-2:]]
    if not flags <= {"log", "int"} or not all(type(bound) in (int, float) for bound in bounds):
        raise BadInput(
            f"--search {name}={spec} is not one of LOW:HIGH, log:LOW:HIGH, int:LOW:HIGH or a,b,c."
        )
    if not parser.accepts_type("number") and not parser.accepts_type("text"):
        raise BadInput(f"--search {name}={spec} is refused: it takes listed values, as in a,b,c.")
    low, high = bounds
    if "int" in flags:
        return spaces.create_range_dimension(name, "int", low, high, "log" in flags, 1)
    message = f"{name}={spec} is refused: it takes integers, as in int:{spec}."
    if parser.requires_integer:
        raise BadInput(message)
    has_decimal_point = any("." in part and "e" not in part for part in parts[-2:])
    has_float_bound = low % 1 or high % 1 or has_decimal_point
    if parser.is_integer and not has_float_bound:
        raise BadInput(f"{message} For a float range, write the bounds as {low:.1f}:{high:.1f}.")
    return spaces.create_range_dimension(name, "float", low, high, "log" in flags, None)
