"""Find the user's files that the script imports, without running any import."""

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from inspect import getattr_static
from pathlib import Path
from typing import NamedTuple

from trainables.isolation.script import get_module_name, is_installed


class ImportedFile(NamedTuple):
    module_name: str
    path: Path
    is_optional: bool  # every import of it is in a `try` that handles ImportError

    def get_top_level_path(self) -> Path:
        """Return the path of its top-level package, or its own path if it is in no package."""
        depth = self.module_name.count(".") + (self.path.stem == "__init__")
        return [self.path, *self.path.parents][min(depth, len(self.path.parents))]


def find_imported_files(script: Path, root: Path) -> list[ImportedFile]:
    """Return the files that `script` imports, directly or not, other than installed libraries.

    Import statements in functions count too. Dynamic imports and those of a notebook are found
    among the loaded modules of `root` and the globals of `__main__`.
    """
    program = sys.modules["__main__"]
    files: dict[str, ImportedFile] = {}
    _add_imports(files, script, getattr(program.__spec__, "parent", ""), is_optional=False)
    global_modules = filter(None, map(get_module_name, list(vars(program).values())))
    for name in [*global_modules, *_find_loaded_modules(root)]:
        if name not in files and name != "__main__":
            _add_module(files, name, is_optional=False)
    return list(files.values())


def resolve_imports(node: ast.AST, package: str) -> Iterator[tuple[str, Path]]:
    """Yield the name and file of each module that `node` itself imports, other than libraries."""
    for name, _ in _find_import_names(node, is_guarded=False):
        with suppress(ImportError):  # a relative import beyond the top-level package
            yield from _resolve_module(resolve_name(name, package))


def _add_imports(
    files: dict[str, ImportedFile], path: Path, package: str, is_optional: bool
) -> None:
    try:
        tree = ast.parse(path.read_bytes())
    except OSError, SyntaxError, ValueError:  # a notebook or an extension module
        return
    for name, is_guarded in _find_import_names(tree, is_guarded=False):
        with suppress(ImportError):  # a relative import beyond the top-level package
            _add_module(files, resolve_name(name, package), is_optional or is_guarded)


def _add_module(files: dict[str, ImportedFile], name: str, is_optional: bool) -> None:
    for module_name, path in _resolve_module(name):
        previous = files.get(module_name)
        if previous is None or (previous.is_optional and not is_optional):
            files[module_name] = ImportedFile(module_name, path, is_optional)
            package = module_name if path.stem == "__init__" else module_name.rpartition(".")[0]
            _add_imports(files, path, package, is_optional)


def _find_import_names(node: ast.AST, is_guarded: bool) -> Iterator[tuple[str, bool]]:
    """Yield each name that may be a module, and whether its ImportError is handled."""
    children = list(ast.iter_child_nodes(node))
    guarded: list[ast.stmt] = []
    match node:
        case ast.Import():
            yield from ((alias.name, is_guarded) for alias in node.names)
        case ast.ImportFrom():
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
            yield from ((prefix + alias.name, is_guarded) for alias in node.names)
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            children = list(node.orelse)
        case ast.Try():
            handled = " ".join(ast.unparse(h.type) for h in node.handlers if h.type)
            if "ImportError" in handled or "ModuleNotFoundError" in handled:
                guarded = node.body
    for child in children:
        if not isinstance(child, ast.expr):
            yield from _find_import_names(child, is_guarded or child in guarded)


def _resolve_module(name: str) -> Iterator[tuple[str, Path]]:
    """Yield the name and file of each package on the way to `name`, and of the module itself."""
    parts = name.split(".")
    locations: list[str] = []
    for index, part in enumerate(parts):
        module_name = ".".join(parts[: index + 1])
        spec = _get_module_spec(module_name)
        with suppress(ImportError, ValueError):
            spec = spec or (PathFinder.find_spec(part, locations) if index else find_spec(part))
        if spec is None:
            return
        if spec.has_location and spec.origin:
            path = Path(os.path.abspath(spec.origin))  # noqa: PTH100 (keeps links)
            if is_installed(path):
                return
            yield module_name, path
        locations = list(spec.submodule_search_locations or ())


def _find_loaded_modules(root: Path) -> Iterator[str]:
    for name in list(sys.modules):
        spec = _get_module_spec(name)
        if spec and spec.name == name and str(spec.origin).startswith(f"{root}{os.sep}"):
            yield name


def _get_module_spec(name: str) -> ModuleSpec | None:
    """Return the spec of a loaded module, without triggering a lazy module's import."""
    spec = getattr_static(sys.modules.get(name), "__spec__", None)
    return spec if isinstance(spec, ModuleSpec) else None
