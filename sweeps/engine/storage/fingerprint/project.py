"""The user's running scripts and the modules that they import, as syntax trees."""

import ast
import linecache
import re
import sys
import traceback
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from sweeps.engine.storage.fingerprint.definitions import DEFINITIONS, DefinitionIndex, Scope
from sweeps.engine.storage.fingerprint.values import get_attributes
from trainables.isolation.imports import resolve_imports
from trainables.isolation.script import PACKAGES, is_installed

PACKAGE_DIRECTORIES = [Path(__file__).parents[4] / name for name in PACKAGES]
MAIN_GUARD = "if __name__ == '__main__'"  # this block does not run on import
# In a notebook, such a statement replaces an earlier one that has the same first group.
REPLACEABLE_STATEMENT = re.compile(
    r"(?s)^((?:def|class) \w+"  # a definition
    r"|([\w.]+) = (?!.*\b\2\b)"  # an assignment that does not read its target
    r"|[\w.]*(?:seed|set_)\w*\().*"  # a setter call
)


class Project:
    def __init__(self) -> None:
        stack = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
        self.frames = {
            get_scope(frame.f_globals["__name__"], frame.f_code.co_qualname): frame
            for frame in reversed(stack)  # of two frames with one scope, the inner one is kept
            if _is_user_namespace(frame.f_globals)
        }
        # A module on the call stack is treated as a script, since it may hold the Sweep.
        self.scripts = {scope[0]: frame.f_globals for scope, frame in self.frames.items()}
        self.modules: dict[str, tuple[ast.Module, str]] = {}  # the tree and the package
        current_lines = {scope: frame.f_lineno for scope, frame in self.frames.items()}
        self.index = DefinitionIndex(current_lines)

    def load_scripts(self) -> None:
        for name, namespace in self.scripts.items():
            nodes = _parse_file(namespace.get("__file__", ""))
            if cells := namespace.get("_ih"):  # IPython's input history
                nodes = _parse_notebook(cells, self.index.current_lines.pop((name,), 0))
            self.index.add_module(name, nodes)
            self.load_imports(ast.Module(nodes), namespace.get("__package__"))

    def load_imports(self, tree: ast.AST, package: str | None = None) -> list[str]:
        """Index the project modules that `tree` imports, and return their names."""
        paths = dict(resolve_imports(tree, package or ""))
        for name, path in paths.items():
            if name not in self.scripts | self.modules and _is_user_file(str(path)):
                nodes = _parse_file(str(path))
                nodes = [node for node in nodes if not ast.unparse(node).startswith(MAIN_GUARD)]
                parent = name if path.stem == "__init__" else name.rpartition(".")[0]
                self.modules[name] = ast.Module(nodes), parent
                self.index.add_module(name, nodes)
                self.load_imports(*self.modules[name])
        return [name for name in paths if name in self.modules]

    def is_user_code(self, value: Any) -> bool:
        if type(value) is FunctionType:
            is_generated = value.__code__.co_qualname.startswith("__create_fn__")  # by `dataclass`
            return not is_generated and _is_user_namespace(value.__globals__)
        return _is_user_namespace(self.get_variables((value.__module__,)))

    def format_name(self, scope: Scope) -> str:
        """Return the dotted name of `scope`, without a script's module name, which can vary."""
        return ".".join(scope if scope[0] in self.modules else scope[1:])

    def get_variables(self, scope: Scope) -> Any:
        if len(scope) > 1:
            return self.frames[scope].f_locals if scope in self.frames else {}
        return self.scripts.get(scope[0]) or get_attributes(sys.modules.get(scope[0]))


def get_scope(module_name: str, qualname: str) -> Scope:
    names = [name for name in qualname.split(".") if name not in ("<locals>", "<module>")]
    return module_name, *names


def find_functions(code: CodeType) -> list[Any]:
    """Return the functions and lambdas that start on the first line of `code`."""
    line = code.co_firstlineno
    statements = [node for node in _parse_file(code.co_filename) if node.end_lineno >= line]
    return [
        node
        for node in ast.walk(ast.Module(statements[:1]))
        if isinstance(node, ast.FunctionDef | ast.Lambda) and _get_first_line(node) == line
    ]


def _get_first_line(node: ast.FunctionDef | ast.Lambda) -> int:
    if isinstance(node, ast.FunctionDef) and node.decorator_list:
        return node.decorator_list[0].lineno
    return node.lineno


def _is_user_namespace(namespace: dict[str, Any]) -> bool:
    is_main = namespace.get("__name__") == "__main__"
    filename = namespace.get("__file__")
    return _is_user_file(filename, is_main) if filename else is_main


@lru_cache(maxsize=4096)
def _is_user_file(filename: str, is_main: bool = False) -> bool:
    """A script counts even inside one of latentsweep's packages, where the study scripts are."""
    path = Path(filename)
    if is_installed(path):
        return False
    return is_main or not any(map(path.is_relative_to, PACKAGE_DIRECTORIES))


def _parse_file(filename: str) -> list[Any]:
    linecache.checkcache(filename)
    return _parse_source("".join(linecache.getlines(filename)))  # it also holds notebook cells


@lru_cache(maxsize=256)
def _parse_source(source: str) -> list[ast.stmt]:
    """Return the statements without docstrings, or [] if `source` has a syntax error."""
    with suppress(SyntaxError):
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, (ast.Module, *DEFINITIONS)) and ast.get_docstring(node) is not None:
                del node.body[0]
        return tree.body
    return []


def _parse_notebook(cells: list[str], current_line: int) -> list[ast.stmt]:
    """Return the latest version of each statement, up to `current_line` of the last cell."""
    nodes = [node for cell in cells if cell != cells[-1] for node in _parse_source(cell)]
    nodes += [node for node in _parse_source(cells[-1]) if node.lineno <= current_line]
    latest_nodes = {REPLACEABLE_STATEMENT.sub(r"\1", ast.unparse(node)): node for node in nodes}
    return list(latest_nodes.values())
