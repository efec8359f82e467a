"""What can be learned about the user's running script or notebook."""

import ast
import linecache
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

PACKAGES = "analysis", "core", "sweeps", "trainables"
# Slow to import and needed only by the driver. Unpickling imports those that a trainer uses.
DRIVER_PACKAGES = "analysis", "mlflow", "optuna", "ray", "sweeps", "IPython", "ipykernel"


def read_source(module: ModuleType) -> list[str]:
    """Return the module's source, or each cell that a notebook has run."""
    namespace = vars(module)
    if "__file__" in namespace:
        return ["".join(linecache.getlines(str(namespace["__file__"])))]
    return list(namespace.get("_ih", ()))


def walk_syntax(module: ModuleType) -> Iterator[ast.AST]:
    for source in read_source(module):
        with suppress(SyntaxError, ValueError):  # a notebook cell that did not run
            yield from ast.walk(ast.parse(source))


def find_project_directory() -> Path:
    """Return the current directory, or the script's if the script lies outside it."""
    main = sys.modules["__main__"]
    path = Path(getattr(main, "__file__", "notebook")).resolve()
    return Path.cwd() if main.__spec__ or path.is_relative_to(Path.cwd()) else path.parent


def is_inside_main_guard() -> bool:
    """Return whether the script reached this call from under `if __name__ == "__main__":`."""
    main, line = sys.modules["__main__"], _get_current_line()
    return hasattr(main, "__file__") and any(
        node.lineno <= line <= (node.end_lineno or 0) and "'__main__'" in ast.unparse(node.test)
        for node in walk_syntax(main)
        if isinstance(node, ast.If)
    )


def find_executed_statements() -> Iterator[ast.stmt]:
    """Yield the script's top-level statements that have run, as far as that can be determined."""
    sources = read_source(sys.modules["__main__"])
    for index, source in enumerate(sources):
        end_line = _get_current_line() if index == len(sources) - 1 else sys.maxsize
        with suppress(SyntaxError, ValueError):
            yield from _flatten_branches(ast.parse(source).body, end_line)


def evaluate_expression(node: ast.expr) -> Any:
    """Return the present value of an expression of the script. It must not contain a call."""
    if any(isinstance(child, ast.Call | ast.NamedExpr) for child in ast.walk(node)):
        raise ValueError(f"Evaluating {ast.unparse(node)} could have side effects.")
    return eval(ast.unparse(node), dict(vars(sys.modules["__main__"])))


def _flatten_branches(statements: list[ast.stmt], end_line: int) -> Iterator[ast.stmt]:
    for node in statements:
        if isinstance(node, ast.If):
            with suppress(Exception):  # it is unknown which branch ran
                branch = node.body if evaluate_expression(node.test) else node.orelse
                yield from _flatten_branches(branch, end_line)
        elif node.lineno < end_line:
            yield node


def _get_current_line() -> int:
    """Return the line that the script's top level is executing."""
    namespace, frames = vars(sys.modules["__main__"]), traceback.walk_stack(sys._getframe())
    return next((line for frame, line in frames if frame.f_locals is namespace), 0)


def is_installed(path: str | Path) -> bool:
    """Return whether `path` belongs to Python or to an installed library."""
    is_library = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return is_library or Path(path).is_relative_to(sysconfig.get_path("stdlib"))


def is_project_module(module: ModuleType) -> bool:
    path = vars(module).get("__file__")
    owns_cluster = module.__name__.partition(".")[0] in PACKAGES
    return isinstance(path, str) and not owns_cluster and not is_installed(path)


def find_imported_modules() -> list[ModuleType]:
    """Return the modules that the script imports, directly or through its project's modules."""
    main = sys.modules["__main__"]
    names, pending = {"__main__"}, [main]
    while pending:
        for value in list(vars(pending.pop()).values()):
            if name := get_module_name(value):
                module = sys.modules.get(name)
                if name not in names and module is not None:
                    pending += [module] if is_project_module(module) else []
                    names.add(name)
    return [module for name, module in list(sys.modules.items()) if name in names - {"__main__"}]


def get_module_name(value: object) -> str | None:
    """Return the name of the module that `value` is, or that defines it or its class."""
    # type() is used because isinstance would evaluate a lazy proxy.
    if issubclass(type(value), ModuleType):
        return str(vars(value).get("__name__"))
    is_definition = issubclass(type(value), type | FunctionType)
    return (value if is_definition else type(value)).__module__
