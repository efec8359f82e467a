"""Validates settings against a model's pydantic config class."""

from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ValidationError

from trainables.errors import BadInput
from trainables.names import match_name
from trainables.protocol import Config


def validate_settings(config_class: type[BaseModel], settings: Mapping[str, Any]) -> Config:
    """Return the full config, with names normalized and values converted, or raise BadInput."""
    values = {}
    for raw_name, value in settings.items():
        name = match_name(raw_name, config_class.model_fields, "field")
        annotation = config_class.model_fields[name].annotation
        if get_origin(annotation) is Literal:
            options = {str(option): option for option in get_args(annotation)}
            value = options[match_name(str(value), options, name)]
        elif isinstance(value, bool) and not {bool, Any} & {annotation, *get_args(annotation)}:
            raise BadInput(f"{name}={value} is refused: it takes a number.")
        values[name] = value
    try:
        return config_class(**values).model_dump()
    except ValidationError as error:
        first_error = error.errors()[0]
        reason = first_error["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
        subject = (
            f"{first_error['loc'][0]}={first_error['input']!r}"
            if first_error["loc"]
            else "The setting"
        )
        raise BadInput(f"{subject} is refused: {reason}.") from None
