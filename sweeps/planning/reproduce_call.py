"""The Python call that reproduces one trial, for a sweep that has no command line."""

import inspect
import os
import re
import sys
from functools import partial
from types import ModuleType
from typing import Any

from analysis.literals import format_literal
from sweeps.planning.declaration import SweepDeclaration
from trainables.function import get_signature
from trainables.generator import CHECKPOINT_KEY, takes_checkpoint

_SECRET_PARAMETER = re.compile(r"auth|cred|key|login|pass|^pin$|pwd|secret|token", re.IGNORECASE)
_MAX_LITERAL_NUMBER = 10**12


def escape_braces(text: str) -> str:
    """Return `text` as a str.format template without replacement fields."""
    return text.replace("{", "{{").replace("}", "}}")


def build_call_template(sweep: SweepDeclaration) -> str:
    """Return an expression for the namespace of __main__, as a template for `config` and `seed`."""
    function: Any = sweep.trainable
    callee = _find_global_name(function) or _find_sweep_attribute(function)
    comment = ""
    leading_arguments: list[str] = []
    keyword_arguments: list[str] = []
    if callee is None and isinstance(function, partial):
        if expansion := _expand_partial(function):
            callee, leading_arguments, keyword_arguments = expansion
    elif callee is None:
        callee = _get_function_name(function)
    if callee is None:
        callee = "sweep.trainable"
        comment = "  # sweep is this Sweep object"

    arguments = [*leading_arguments, "{config}", _format_seed_argument(function)]
    if takes_checkpoint(function) and CHECKPOINT_KEY not in getattr(function, "keywords", ()):
        arguments.append(f"{CHECKPOINT_KEY}=None")
    call = f"{callee}({', '.join([*arguments, *keyword_arguments])})"
    if sweep.steps is not None or _is_generator_function(function):
        call = f"list({call})"  # A generator trains only while it is iterated.
    return call + comment


def _format_seed_argument(function: Any) -> str:
    parameters = list(get_signature(function).parameters.values())[1:2]
    is_keyword = any(
        parameter.name == "seed" and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        for parameter in parameters
    )
    return "seed={seed}" if is_keyword else "{seed}"


def _is_generator_function(function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    return any(map(inspect.isgeneratorfunction, [inspect.unwrap(function), function.__call__]))


def _get_main_globals() -> dict[str, Any]:
    """Return __main__'s globals, except a notebook's output variables such as `_` and `_3`."""
    namespace = vars(sys.modules["__main__"])
    return {
        name: value
        for name, value in namespace.items()
        if name.isidentifier() and not re.match(r"_+\d*$", name)
    }


def _find_global_name(value: Any) -> str | None:
    """Return a name, `module.name` or `instance.method` that refers to `value` in __main__."""
    namespace = _get_main_globals()
    declared_name = getattr(value, "__name__", "") if callable(value) else ""
    if names := [name for name, candidate in namespace.items() if candidate is value]:
        return declared_name if declared_name in names else names[0]
    if inspect.ismethod(value):
        owner = _find_global_name(value.__self__)
        return owner and f"{owner}.{declared_name}"
    for name, module in namespace.items():
        if (
            declared_name
            and isinstance(module, ModuleType)
            and vars(module).get(declared_name) is value
        ):
            return f"{name}.{declared_name}"
    return None


def _find_sweep_attribute(function: Any) -> str | None:
    for name, value in _get_main_globals().items():
        if isinstance(value, SweepDeclaration) and value.trainable is function:
            return f"{name}.trainable"
    return None


def _get_function_name(function: Any) -> str | None:
    """Return the name that `def` binds, unless __main__ binds that name to another object."""
    if not inspect.isfunction(function) or function.__name__ in _get_main_globals():
        return None
    return function.__name__ if function.__name__.isidentifier() else None


def _expand_partial(function: partial[Any]) -> tuple[str, list[str], list[str]] | None:
    """Return the wrapped function's name and the bound arguments, if all can be printed."""
    callee = _find_global_name(function.func) or _get_function_name(function.func)
    parameter_names = list(get_signature(function.func).parameters)
    if callee is None or len(function.args) > len(parameter_names):
        return None
    positional = dict(zip(parameter_names, function.args, strict=False))
    bound_arguments = positional | function.keywords
    texts = {name: _format_argument(name, value) for name, value in bound_arguments.items()}
    if None in texts.values() or not all(map(str.isidentifier, texts)):
        return None
    keywords = [f"{name}={texts[name]}" for name in function.keywords]
    return callee, [str(texts[name]) for name in positional], keywords


def _format_argument(parameter_name: str, value: Any) -> str | None:
    """Return a literal if `value` cannot be data or a secret, else its global name or None."""
    if value is None or isinstance(value, bool):
        return repr(value)
    if not _SECRET_PARAMETER.search(parameter_name):
        if type(value) in (int, float) and abs(value) < _MAX_LITERAL_NUMBER:
            return format_literal(value)
        is_short_identifier = type(value) is str and re.fullmatch(r"[a-z][a-z_]{0,15}", value)
        if is_short_identifier and value not in os.environ.values():
            return format_literal(value)
    return _find_global_name(value)
