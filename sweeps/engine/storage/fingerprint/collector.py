"""The traversal from a trainer to each function, class, module and variable that it uses."""

import ast
import dis
import logging
import os
import sys
from argparse import Namespace
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from sweeps.engine.storage.fingerprint import definitions, project, values
from sweeps.engine.storage.fingerprint.definitions import Key, Scope, Statement
from sweeps.engine.storage.fingerprint.values import get_attributes, has_type
from trainables.isolation.script import PACKAGES

# Code that contains one of these names may read every attribute of an object.
REFLECTION_NAMES = "vars", "asdict", "__dict__"


class UnitCollector:
    def __init__(self) -> None:
        self._project = project.Project()
        self._index = self._project.index
        self._units: dict[str, list[object]] = defaultdict(list)
        self._code_tasks: deque[Callable[[], None]] = deque([self._project.load_scripts])
        self._variable_tasks: deque[Callable[[], None]] = deque([self._add_setup])
        # An attribute or a module's variable is added once collected code contains its name.
        self._member_tasks: dict[str, list[Callable[[], None]]] = defaultdict(list)
        self._identifiers: set[str] = set()
        self._visited: dict[object, object] = {}  # holds each value, so that its id is not reused
        self._is_trial_code = True  # False for code that only computes a variable's value

    def collect_units(self, trainer: object) -> dict[str, str]:
        self._visit_value(trainer, "")
        # All code of a trial comes first, since it decides which variables are mutable state.
        while tasks := self._code_tasks or self._variable_tasks:
            if tasks is self._variable_tasks:
                self._is_trial_code = False
            task = tasks.popleft()
            try:
                task()
            except Exception:  # an object that cannot be inspected must not prevent the sweep
                logging.getLogger(__name__).debug("Skipped a unit of code.", exc_info=True)
            for name in sorted(self._member_tasks.keys() & self._identifiers):
                self._code_tasks += self._member_tasks.pop(name)
        return {name: values.digest_text(content) for name, content in self._units.items()}

    def _mark_visited(self, key: object, value: object = None) -> bool:
        """Return True on the first call for `key`."""
        is_new = key not in self._visited
        self._visited[key] = value
        return is_new

    def _visit_value(self, value: Any, unit: str) -> None:
        """Find the code in `value`. `unit` is the variable that holds it, or "" for the trainer."""
        is_data = values.is_scalar_sequence(value) or type(value) in values.SCALAR_TYPES
        if not is_data and self._mark_visited(id(value), value):
            self._code_tasks.append(partial(self._add_object, value, unit))

    def _add_object(self, value: Any, unit: str) -> None:
        attributes = get_attributes(value)
        cls = type(value)
        is_user_object = self._project.is_user_code(cls)
        is_latentsweep_object = cls.__module__.partition(".")[0] in PACKAGES
        children = values.get_items(value) or []
        children += [attributes.get("__wrapped__"), attributes.get("func")]  # set by decorators
        if has_type(value, ModuleType):
            self._add_module(attributes["__name__"])
        elif has_type(value, FunctionType, type):
            if not unit and self._project.is_user_code(value):
                self._units["trainable"].append(value.__qualname__)
            children += self._add_function(value) if cls is FunctionType else self._add_class(value)
        elif has_type(value, MethodType, staticmethod, classmethod, property):
            children += [getattr(value, name, None) for name in ("__func__", "__self__", "fget")]
        elif has_type(value, partial):
            children.append(value.func)
            self._add_partial_arguments(value)
        elif is_user_object or is_latentsweep_object or values.is_record(value):
            if cls is Namespace or (is_user_object and not unit):
                self._add_attributes(value, unit or f"attribute {cls.__name__}")
            children += [cls, *attributes.values()]
            entry_point = attributes.get("entry_point")  # of a Gymnasium EnvSpec
            if type(entry_point) is str:
                self._add_module(entry_point.partition(":")[0])
        for child in children:
            self._visit_value(child, unit)

    def _add_partial_arguments(self, function: partial[Any]) -> None:
        arguments = [*enumerate(function.args), *function.keywords.items()]
        # In the call of `partial`, position 0 holds the wrapped function.
        for position, (name, value) in enumerate(arguments, start=1):
            definition = self._index.find_arguments(str(name), "partial", position)
            self._add_variable(f"partial argument {name}", value, definition)

    def _add_function(self, function: FunctionType) -> list[object]:
        """Add `function` if it is user code, and return further objects to visit."""
        code = function.__code__
        closure = _get_closure_variables(function)
        if not self._project.is_user_code(function):  # a decorator may hold the user's function
            return [item for item in closure.values() if has_type(item, FunctionType)]
        scope = project.get_scope(function.__globals__["__name__"], code.co_qualname)
        if self._is_trial_code:
            self._index.trial_scopes.add(scope)
        tree: Any = ast.Module(project.find_functions(code))
        is_in_module = self._add_module(scope[0])
        is_local_or_lambda = "<" in code.co_qualname
        if not is_in_module or is_local_or_lambda:  # otherwise the module's digest covers it
            content = ast.dump(tree) if tree.body else values.describe_value(code)
            self._units[f"function {self._project.format_name(scope)}"].append(content)
        keys = [(scope[:1], name) for name in _find_global_names(code)]
        for node in tree.body:  # add the variables in its default arguments
            keys += self._index.find_reads(Statement(node.args, scope[:-1]))
        self._add_references(tree, keys)
        for name, value in closure.items():
            definition = self._index.find_definition(self._index.resolve_name(scope, name))
            self._add_variable(f"closure variable {name}", value, definition)
        return []

    def _add_class(self, cls: type) -> list[object]:
        """Add `cls` if it is user code, and return further objects to visit."""
        members = {name: item for name, item in vars(cls).items() if "__annotate" not in name}
        if not self._project.is_user_code(cls):  # BGWM's config class holds the user's losses
            return [members.get("custom_losses")]
        scope = project.get_scope(cls.__module__, cls.__qualname__)
        class_name = self._project.format_name(scope)
        if not self._add_module(scope[0]):
            body = [item for item in self._index.statements if item.scope == scope]
            self._units[f"class {class_name}"].append([base.__name__ for base in cls.__bases__])
            self._add_definition(f"class {class_name}", body)
        for name, value in members.items():
            if definition := self._index.find_definition((scope, name), ((), name)):
                self._add_variable(f"attribute {class_name}.{name}", value, definition)
        return [*cls.__bases__, *members.values()]

    def _add_attributes(self, instance: object, unit: str) -> None:
        cls = type(instance)
        scopes: list[Scope] = [()]
        scopes += [project.get_scope(base.__module__, base.__qualname__) for base in cls.__mro__]
        for position, (name, value) in enumerate(get_attributes(instance).items()):
            definition = self._index.find_definition(*((scope, name) for scope in scopes))
            definition += self._index.find_arguments(name, cls.__name__, position)
            if not definition and not values.is_record(instance):
                continue  # a library's base class has set this attribute
            task = partial(self._add_variable, f"{unit}.{name}", value, definition)
            self._member_tasks[name].append(task)
            if not self._index.is_sweep_key(name):
                for identifier in REFLECTION_NAMES:
                    self._member_tasks[identifier].append(task)

    def _add_module(self, name: str) -> bool:
        """Add a module and its imports if it is a project module, and return whether it is."""
        self._project.load_imports(ast.Import([ast.alias(name)]))
        if name in self._project.modules and self._mark_visited(name):
            tree, package = self._project.modules[name]
            self._units[f"module {name}"].append(ast.dump(tree))
            for imported_name in self._project.load_imports(tree, package):
                self._add_module(imported_name)
            for variable in self._project.get_variables((name,)):
                key = (name,), variable
                self._member_tasks[variable].append(partial(self._add_name, key))
        return name in self._project.modules

    def _add_references(self, tree: ast.AST, keys: list[Key]) -> None:
        for name in definitions.find_identifiers(tree):
            self._identifiers.add(name)
            if name.startswith("$") and not definitions.VOLATILE.fullmatch(name):
                # "$1" stands for sys.argv[1], and "$X" for the environment variable X.
                inputs = os.environ | {str(index): item for index, item in enumerate(sys.argv)}
                self._units[f"input {name}"] = [inputs.get(name[1:])]
        for name in self._project.load_imports(tree):
            self._add_module(name)
        for key in keys:
            self._add_name(key)

    def _add_name(self, key: Key) -> None:
        scope, name = key
        if not name.startswith("__") and self._mark_visited(key):
            unit = f"constant {self._project.format_name((scope[0], name))}"
            keys = [key, ((), name)] if scope[0] in self._project.modules else [key]
            # A name that no statement binds comes from `import *`.
            definition = self._index.find_definition(*keys) or [Statement(ast.Name(name), scope)]
            variables = self._project.get_variables(scope)
            if name in variables or len(scope) > 1:  # a function that has returned has no values
                self._add_variable(unit, variables.get(name, NotImplemented), definition)

    def _add_variable(self, unit: str, value: object, definition: list[Statement]) -> None:
        self._visit_value(value, unit)
        if values.is_record(value) and self._project.is_user_code(type(value)):
            self._add_attributes(value, unit)
        elif type(value) is not Namespace:  # whose attributes are variables
            self._variable_tasks.append(partial(self._digest_variable, unit, value, definition))

    def _digest_variable(self, unit: str, value: Any, definition: list[Statement]) -> None:
        """Digest `value` if it is reproducible plain data, and otherwise its definition."""
        with suppress(TypeError, ValueError, RuntimeError):  # it is not plain data
            if type(value) is dict:
                value = {key: item for key, item in value.items() if self._is_relevant_key(key)}
            text = ascii(values.describe_value(value))
            if callable(value) or not self._index.is_volatile(definition, has_path=os.sep in text):
                self._units[unit].append(values.digest_text(text))
                return
        self._add_definition(unit, list(filter(self._index.is_initialization, definition)))

    def _is_relevant_key(self, key: object) -> bool:
        """Return False for a key that only the Sweep reads, and for a volatile option."""
        name = key if type(key) is str else ""
        is_read = f"[{name}" in self._identifiers or not self._index.is_sweep_key(name)
        return is_read and not self._index.is_volatile(self._index.find_definition(((), name)))

    def _add_definition(self, unit: str, definition: list[Statement]) -> None:
        statements = [
            statement
            for statement in definition
            if not isinstance(statement.node, definitions.DEFINITIONS)
        ]
        dumps = {ast.dump(statement.get_tree()) for statement in statements}
        self._units[unit].append(sorted(dumps))
        for statement in statements:
            self._add_references(statement.get_tree(), self._index.find_reads(statement))

    def _add_setup(self) -> None:
        self._add_definition("top-level set-up", list(self._index.find_setup()))
        # The environment id may be a parameter, so every registered environment is visited.
        if self._identifiers & {"make", "make_vec", "make_vec_env"}:
            registry = self._project.get_variables(("gymnasium",)).get("registry")
            self._visit_value(registry, "registry")


def _get_closure_variables(function: FunctionType) -> dict[str, object]:
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable is not assigned yet
            variables[name] = cell.cell_contents
    return variables


def _find_global_names(code: CodeType) -> list[str]:
    names = [item.argval for item in dis.get_instructions(code) if item.opname == "LOAD_GLOBAL"]
    nested_codes = [item for item in code.co_consts if isinstance(item, CodeType)]
    return names + [name for nested in nested_codes for name in _find_global_names(nested)]
