"""What the script has changed in modules, as picklable steps that repeat it in another process."""

import ast
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any, cast

import numpy as np

from trainables.isolation import script
from trainables.isolation.pickling import find_pickling_error

RestoreStep = Callable[[], object]

# Each has a getter and a setter in the torch namespace. The values are the defaults, as text.
TORCH_SETTINGS = {
    "default_dtype": "torch.float32",
    "default_device": "cpu",
    "deterministic_debug_mode": "0",
    "float32_matmul_precision": "highest",
}
# The worker decides the device and the thread counts, and CallSettings the random states.
SETTER_NAMES = re.compile(
    r"(?!.*(device|threads|seed|rng|start_method))((set|use|enable|disable)(_\w+)?|update)"
)
BUILT_IN_WARNINGS = Warning, *(c for c in Warning.__subclasses__() if c.__module__ == "builtins")


def capture_module_state() -> list[RestoreStep]:
    """State that cannot be pickled, such as a lock, keeps the value that its import gives it."""
    steps = [
        *_capture_setter_calls(),
        *_capture_library_settings(),
        *_capture_environment_registry(),
        *_capture_project_globals(),
        *_capture_assignments(),
    ]
    return [step for step in steps if find_pickling_error(step) is None]


def _capture_setter_calls() -> Iterator[RestoreStep]:
    """Top-level calls such as `jax.config.update(...)`, whose effect cannot be read back."""
    for statement in script.find_executed_statements():
        match statement:
            case ast.Expr(ast.Call(function, args, keywords)) if _is_library_setter(function):
                with suppress(Exception):  # an argument cannot be evaluated again
                    values = list(map(script.evaluate_expression, args))
                    options = {str(k.arg): script.evaluate_expression(k.value) for k in keywords}
                    root_name = _find_root_name(function)
                    namespace = {root_name: vars(sys.modules["__main__"])[root_name]}
                    yield partial(_call_setter, ast.unparse(function), namespace, values, options)


def _is_library_setter(function: ast.expr) -> bool:
    root = vars(sys.modules["__main__"]).get(_find_root_name(function))
    module = sys.modules.get(script.get_module_name(root) or "")
    if not isinstance(root, ModuleType | FunctionType) or module is None:
        return False
    package = module.__name__.partition(".")[0]
    is_excluded = package in (*script.DRIVER_PACKAGES, *sys.stdlib_module_names, "__main__")
    is_setter = SETTER_NAMES.fullmatch(ast.unparse(function).rpartition(".")[2])
    return bool(is_setter) and not is_excluded and not script.is_project_module(module)


def _call_setter(
    name: str, namespace: dict[str, Any], args: list[Any], options: dict[str, Any]
) -> None:
    eval(name, namespace)(*args, **options)


def _capture_library_settings() -> Iterator[RestoreStep]:
    yield partial(sys.setrecursionlimit, sys.getrecursionlimit())
    yield partial(np.seterr, **np.geterr())
    # The filters of other categories would import the driver's libraries.
    yield partial(_set_warning_filters, [f for f in warnings.filters if f[2] in BUILT_IN_WARNINGS])
    if torch := sys.modules.get("torch"):
        if not torch.is_grad_enabled():
            yield partial(_set_torch_setting, "grad_enabled", False)
        for name, default in TORCH_SETTINGS.items():
            with suppress(RuntimeError):  # the script has used torch's newer precision settings
                if str(value := getattr(torch, f"get_{name}")()) != default:
                    yield partial(_set_torch_setting, name, value)


def _set_warning_filters(filters: list[Any]) -> None:
    warnings.resetwarnings()
    cast(list[Any], warnings.filters).extend(filters)


def _set_torch_setting(name: str, value: Any) -> None:
    getattr(import_module("torch"), f"set_{name}")(value)


def _capture_environment_registry() -> Iterator[RestoreStep]:
    if gymnasium := sys.modules.get("gymnasium"):
        for spec in gymnasium.registry.values():
            # Listing the class puts it into the restored __main__.
            module, _, name = str(spec.entry_point).partition(":")
            definition = vars(sys.modules[module]).get(name) if module == "__main__" else None
            yield partial(_register_environment, spec, definition)


def _register_environment(spec: Any, definition: object) -> None:
    import_module("gymnasium").registry[spec.id] = spec


def _capture_project_globals() -> Iterator[RestoreStep]:
    """Only globals that can have changed since import: others may rightly differ between nodes."""
    script_names = {
        node.attr if isinstance(node, ast.Attribute) else node.name
        for node in script.walk_syntax(sys.modules["__main__"])
        if isinstance(node, ast.Attribute | ast.alias)
    }
    for module in filter(script.is_project_module, script.find_imported_modules()):
        declarations = (n for n in script.walk_syntax(module) if isinstance(n, ast.Global))
        rebound_names = {name for node in declarations for name in node.names}
        for name, value in vars(module).items():
            is_container = issubclass(type(value), dict | list | set) and not name.startswith("__")
            if (
                name in rebound_names
                or is_container
                or (name in script_names and _is_mutable(value))
            ):
                yield partial(_set_global, module.__name__, name, value)


def _is_mutable(value: object) -> bool:
    is_definition = issubclass(type(value), type | FunctionType | ModuleType)
    return not is_definition and (hasattr(value, "__dict__") or isinstance(value, np.ndarray))


def _set_global(module_name: str, name: str, value: object) -> None:
    if module := sys.modules.get(module_name):  # absent if it cannot be imported on this node
        setattr(module, name, value)


def _capture_assignments() -> Iterator[RestoreStep]:
    """Targets such as `torch.backends.cudnn.benchmark`, with the values that they have now."""
    main = sys.modules["__main__"]
    for node in script.walk_syntax(main):
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            root_name = _find_root_name(node)
            root = vars(main).get(root_name)
            is_imported = isinstance(root, ModuleType) or (
                isinstance(root, type | FunctionType) and root.__module__ != "__main__"
            )
            if is_imported and getattr(root, "__name__", "") not in ("os", "sys"):
                with suppress(Exception):  # the assignment has not run
                    value = script.evaluate_expression(node)
                    yield partial(_assign_target, ast.unparse(node), {root_name: root}, value)


def _find_root_name(node: ast.expr) -> str:
    """Return the name that a chain of attributes and constant keys starts at, or else ''."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=parent) | ast.Subscript(value=parent, slice=ast.Constant()):
            return _find_root_name(parent)
    return ""


def _assign_target(target: str, namespace: dict[str, Any], value: object) -> None:
    exec(f"{target} = __value", namespace | {"__value": value})
