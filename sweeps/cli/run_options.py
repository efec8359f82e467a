"""The command-line options that are generated from the fields of RunOptions."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any

from typer import Option

from sweeps.engine.options import OptionSpec, RunOptions, get_option_specs


def add_run_options(command: Callable[..., None], options: RunOptions) -> None:
    """Replace `**kwargs` in the signature that Typer reads with one parameter per run option."""
    parameters = [
        _create_parameter(name, spec, getattr(options, name))
        for name, spec in get_option_specs(options).items()
    ]
    parameters += [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in inspect.signature(command).parameters.values()
        if parameter.kind is not parameter.VAR_KEYWORD
    ]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]


def apply_run_options[T: RunOptions](options: T, cli_values: Mapping[str, Any]) -> T:
    """Return `options` with the command line's values, or raise BadInput that names the flag."""
    changes: dict[str, Any] = {}
    for name, spec in get_option_specs(options).items():
        value = cli_values[name]
        if spec.cli_type == list[str]:
            added_items = spec.normalize(_format_flag(name), value or ())
            changes[name] = tuple(dict.fromkeys([*getattr(options, name), *added_items]))
        elif value is not None:
            changes[name] = spec.normalize(_format_flag(name), value)
    return replace(options, **changes)


def format_reproduce_options(options: RunOptions, cli_values: Mapping[str, Any]) -> list[str]:
    """Return the arguments that the Reproduce command repeats. `options` are the script's."""
    argv = []
    for name, spec in get_option_specs(options).items():
        value = cli_values[name]
        if value is None or not spec.reproduce_if(getattr(options, name), value):
            continue
        if isinstance(value, bool):
            argv.append(_format_flag(name if value else f"no_{name}"))
        else:
            items = value if isinstance(value, list) else [value]
            argv += [f"{_format_flag(name)}={item}" for item in items]
    return argv


def _create_parameter(name: str, spec: OptionSpec, script_value: Any) -> inspect.Parameter:
    # Typer adds a --no-NAME flag to a boolean option unless the flag is named explicitly.
    flags = [_format_flag(name)] if spec.default is False else []
    help_text = spec.help() if callable(spec.help) else spec.help
    option = Option(*flags, help=help_text, metavar=spec.metavar)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=script_value if spec.show_default else None,
        annotation=Annotated[spec.cli_type | None, option],
    )


def _format_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
