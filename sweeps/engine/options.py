"""The run options of a sweep. To add one, add a field to RunOptions.

`Sweep` and `Plan` inherit the fields. The argument checks and the command line of a sweep script
are generated from them.
"""

from __future__ import annotations  # All annotations in Sweep's signature are strings.

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from sweeps.engine import validation
from trainables.errors import BadInput
from trainables.names import match_name

MAX_TRIALS = 100_000
# The search uses seeds below MAX_SEEDS. The seeds of confirmation n start at n * MAX_SEEDS.
MAX_SEEDS = 1000
MAX_CPUS = 1024
MAX_GPUS = 64

# Takes an option's name and value. Returns the converted value, or raises BadInput.
type Converter = Callable[[str, Any], Any]


@dataclass(frozen=True, kw_only=True)
class OptionSpec:
    """How one run option is validated and how it appears on the command line.

    Attributes:
        default: The value for a `Sweep` that omits the argument.
        normalize: Checks the type of a `Sweep` argument or command-line value. It must accept
            its own result.
        resolve: Checks the range, and returns the value for the `Plan`. It runs after the command
            line is applied, which may replace a value that is out of range.
        cli_type: The type that Typer parses. A `list[str]` option is repeatable, and extends the
            script's value instead of replacing it.
        help: The text for --help, or a function that returns it.
        metavar: The value's placeholder in --help.
        show_default: Whether --help prints the script's value.
        reproduce_if: Takes the script's value and the command line's value, and returns whether
            the Reproduce command repeats the option.
    """

    default: Any
    normalize: Converter
    resolve: Converter = lambda name, value: value
    cli_type: Any
    help: str | Callable[[], str]
    metavar: str | None = None
    show_default: bool = True
    reproduce_if: Callable[[Any, Any], bool] = lambda script_value, cli_value: False


def declare_option(default: Any, **spec_arguments: Any) -> Any:
    """Return a dataclass field for a run option. See OptionSpec for the arguments."""
    spec = OptionSpec(default=default, **spec_arguments)
    return field(default=default, metadata={OptionSpec: spec})


def _check_trial_count(name: str, count: int | None) -> int | None:
    return None if count is None else validation.check_count(name, count, 1, MAX_TRIALS)


def _check_confirm_seed_count(name: str, count: int) -> int:
    if count == 0:
        return count
    return validation.check_count(f"{name} (--confirm-seeds), unless 0,", count, 2, MAX_SEEDS)


def _check_gpu_count(name: str, count: float | None) -> float | None:
    is_fraction = isinstance(count, float) and 0.01 <= count < 1
    if count is None or is_fraction or count in range(MAX_GPUS + 1):
        return count
    raise BadInput(
        f"{name} takes a fraction from 0.01 to 1, or an integer from 0 to {MAX_GPUS}, "
        f"not {count!r}."
    )


def _check_duration(name: str, duration: Any) -> Any:
    validation.to_seconds(name, duration)
    return duration


def _has_script_timeout(script_value: Any, cli_value: Any) -> bool:
    """The script's timeout could be too short for the trial that is reproduced."""
    return script_value is not None


def _get_sampler_names() -> tuple[list[str], str]:
    """Return all names and the default. The import is deferred because it loads Optuna."""
    from sweeps.engine.search.samplers import DEFAULT_SAMPLER, SAMPLERS

    return list(SAMPLERS), DEFAULT_SAMPLER


def _check_sampler_type(name: str, sampler: Any) -> str | None:
    if isinstance(sampler, str | None):
        return sampler
    names, _ = _get_sampler_names()
    raise validation.build_type_error(name, f"one of the names {', '.join(names)}", sampler)


def _match_sampler_name(name: str, sampler: str | None) -> str:
    names, default = _get_sampler_names()
    return match_name(sampler or default, names, name)


def _format_sampler_help() -> str:
    names, default = _get_sampler_names()
    return f"One of {', '.join(names)}. Default: {default}."


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The arguments of `Sweep` that set its budget and resources. Each is also a script option."""

    trials: int | None = declare_option(
        None,
        normalize=validation.to_optional_integer,
        resolve=_check_trial_count,
        cli_type=int,
        help="Total number of trials. A rerun resumes the sweep, and a larger number extends it.",
    )
    seeds: int = declare_option(
        3,
        normalize=validation.to_integer,
        resolve=partial(validation.check_count, low=1, high=MAX_SEEDS),
        cli_type=int,
        help="Seeds per trial.",
    )
    confirm_seeds: int = declare_option(
        10,
        normalize=validation.to_integer,
        resolve=_check_confirm_seed_count,
        cli_type=int,
        help="Fresh seeds per finalist; 0 skips confirmation.",
    )
    sampler: str | None = declare_option(
        None,
        normalize=_check_sampler_type,
        resolve=_match_sampler_name,
        cli_type=str,
        help=_format_sampler_help,
    )
    prune: bool = declare_option(
        True,
        normalize=validation.to_boolean,
        cli_type=bool,
        help="Stop long trials early if their intermediate scores are poor.",
    )
    cpus: int = declare_option(
        1,
        normalize=validation.to_integer,
        resolve=partial(validation.check_count, low=1, high=MAX_CPUS),
        cli_type=int,
        help="CPUs per worker.",
        reproduce_if=operator.ne,
    )
    gpus: float | None = declare_option(
        None,
        normalize=validation.to_optional_number,
        resolve=_check_gpu_count,
        cli_type=float,
        help="GPUs per worker: 0, a fraction of one, or an integer.",
        reproduce_if=operator.ne,
    )
    timeout: float | str | None = declare_option(
        None,
        normalize=_check_duration,
        resolve=validation.to_seconds,
        cli_type=str,
        help="Time limit for the run, including confirmation and report: seconds, 45m or 1h30m.",
        metavar="TIME",
        show_default=False,
        reproduce_if=_has_script_timeout,
    )
    trial_timeout: float | str | None = declare_option(
        None,
        normalize=_check_duration,
        resolve=validation.to_seconds,
        cli_type=str,
        help="Fail a trial that runs longer than this.",
        metavar="TIME",
        show_default=False,
        reproduce_if=_has_script_timeout,
    )
    accept_code_change: bool = declare_option(
        False,
        normalize=validation.to_boolean,
        cli_type=bool,
        help="Resume although the trainable's code has changed.",
    )
    include: str | Sequence[str] = declare_option(
        (),
        normalize=validation.to_paths,
        cli_type=list[str],
        help="Upload this path to a cluster although git ignores it (repeatable).",
        metavar="PATH",
        show_default=False,
        reproduce_if=lambda script_value, cli_value: True,
    )
    checkpoints: str | None = declare_option(
        None,
        normalize=validation.to_location,
        cli_type=str,
        help="Directory or s3:// URI for checkpoints. Default: in the store.",
        metavar="LOCATION",
        show_default=False,  # A URI may hold a password.
    )


def get_option_specs(options: RunOptions) -> dict[str, OptionSpec]:
    """Return the spec of each run option by name, in declaration order."""
    return {
        option.name: option.metadata[OptionSpec]
        for option in fields(options)
        if OptionSpec in option.metadata
    }


def normalize_options(options: RunOptions) -> dict[str, Any]:
    """Return each option's value after its type check, or raise BadInput."""
    specs = get_option_specs(options)
    return {name: spec.normalize(name, getattr(options, name)) for name, spec in specs.items()}


def resolve_options(options: RunOptions) -> dict[str, Any]:
    """Return the `Plan` value of each normalized option, or raise BadInput."""
    specs = get_option_specs(options)
    return {name: spec.resolve(name, getattr(options, name)) for name, spec in specs.items()}
