"""An index of the statements that bind or mutate each name."""

import ast
import copy
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

type Scope = tuple[str, ...]  # a module's name, then those of the enclosing functions and classes
type Key = tuple[Scope, str]  # the scope () holds attributes and command-line options

MUTATORS = re.compile(r"append|extend|add|insert|update|setdefault|pop\w*|shuffle|[a-z]\w*_")
OUTPUT_CALLS = re.compile(r"print|plot|show|save|write|log|dump|info|to_csv|mkdir")
# A value that depends on one of these names differs between runs or machines.
VOLATILE = re.compile(
    r"time|datetime|now|uuid|secrets|getpid|gethostname|platform|tempfile|cuda|is_available|nn"
    r"|cpu_count|hash|set|listdir|r?glob|iterdir|\w*[rR]and(om\w*|n|int|perm)?(_like)?|shuffle"
    r"|sample|(normal|uniform)_?|bernoulli|multinomial|fit\w*|reset|train_test_split|make_\w+"
    r"|\$(0|HOME|USER|HOSTNAME|PWD|TMPDIR|PYTHONPATH|SLURM_\w+|\w*(RANK|DEVICES|TOKEN|KEY))"
)
# A path that depends on one of these names moves with the project.
PATH_SOURCES = {"__file__", "cwd", "getcwd", "home", "expanduser", "resolve", "abspath", "absolute"}
SETUP_CALLS = re.compile(r"\w*seed\w*|(set|use|setup|init|configure|register)(_\w+)?")
OUTPUT_SETTINGS = re.compile(r"^(sys|plt|mpl|matplotlib|sns|pd|wandb|ray)\.|print|threads|DEVICES")
DEFINITIONS = ast.FunctionDef, ast.ClassDef
BLOCKS = "body", "orelse", "handlers", "finalbody", "cases"


class Statement(NamedTuple):
    node: Any  # a simple statement, a definition, a block's header or a call's argument
    scope: Scope
    headers: tuple[Any, ...] = ()  # of the enclosing blocks
    is_mutation: bool = False  # it modifies an object that outlives the call of its function

    def get_tree(self) -> ast.Module:
        return ast.Module([*self.headers, self.node])


class DefinitionIndex:
    def __init__(self, current_lines: dict[Scope, int]) -> None:
        self.current_lines = current_lines  # of the scopes on the call stack
        self.trial_scopes: set[Scope] = set()  # the functions that a trial may call
        self.statements: list[Statement] = []
        self._imports: dict[Key, Any] = {}
        self._calls: dict[str, list[Statement]] = defaultdict(list)
        self._bindings: dict[Key, list[Statement]] = defaultdict(list)
        self._parameters: dict[Key, tuple[str, int]] = {}  # the callee's name and the position
        self._is_local: dict[Key, bool] = {}  # False if it is declared global or nonlocal
        self._modules: list[Scope] = []

    def add_module(self, name: str, nodes: list[ast.stmt]) -> None:
        self._modules.append((name,))
        for statement in self._flatten_statements(nodes, (name,), ()):
            self.statements.append(statement)
            self._add_statement(statement)

    def _flatten_statements(
        self, nodes: list[Any], scope: Scope, headers: Any
    ) -> Iterator[Statement]:
        """Yield each statement that precedes the sweep."""
        current_line = self.current_lines.get(scope, 0)
        for node in nodes:
            if 0 < current_line < getattr(node, "lineno", 0):
                return
            if isinstance(node, DEFINITIONS):
                yield Statement(node, scope)
                yield from self._flatten_statements(node.body, (*scope, node.name), ())
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    yield Statement(copy.replace(node, names=[alias]), scope)
            else:
                blocks: dict[str, Any] = {name: [] for name in BLOCKS if hasattr(node, name)}
                header = copy.replace(node, **blocks)
                yield Statement(header, scope, headers)
                has_sweep = 0 < current_line <= getattr(node, "end_lineno", 0)
                body = [child for name in blocks for child in getattr(node, name)]
                body_headers = headers if has_sweep else (*headers, header)
                yield from self._flatten_statements(body, scope, body_headers)

    def _add_statement(self, statement: Statement) -> None:
        root, scope = statement.node, statement.scope
        nodes = [root] if isinstance(root, DEFINITIONS) else ast.walk(root)
        for node in nodes:
            match node:
                case ast.Global(names) | ast.Nonlocal(names):
                    self._is_local |= {(scope, name): False for name in names}
                case ast.alias(name, alias):
                    key = self._bind_name(alias or name.split(".")[0], statement)
                    self._imports[key] = root
                case ast.Name(name, ast.Store()) | ast.ClassDef(name):
                    self._bind_name(name, statement)
                case ast.FunctionDef(name, arguments):
                    self._bind_name(name, statement)
                    self._add_parameters(scope, name, arguments)
                case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                    self._bind_mutation(node, statement)
                case ast.Call():
                    self._add_call(node, statement)

    def _add_parameters(self, scope: Scope, function_name: str, arguments: ast.arguments) -> None:
        names = [argument.arg for argument in arguments.args + arguments.kwonlyargs]
        callee = scope[-1] if function_name == "__init__" else function_name
        first_position = -1 if "self" in names else 0  # a call does not pass `self`
        for position, name in enumerate(names, first_position):
            key = (*scope, function_name), name
            self._is_local[key] = True
            self._parameters[key] = callee, position

    def _add_call(self, call: ast.Call, statement: Statement) -> None:
        callee = _get_dotted_name(call.func)[-1]
        self._calls[callee].append(Statement(call, statement.scope))
        is_result_unused = isinstance(statement.node, ast.Expr) and statement.node.value is call
        if callee == "add_argument":
            for option in re.findall(r"(?:'--|dest=')([\w-]+)", ast.unparse(call)):
                self._bindings[(), option.replace("-", "_")].append(statement)
        elif MUTATORS.fullmatch(callee) or (is_result_unused and not OUTPUT_CALLS.match(callee)):
            if isinstance(call.func, ast.Attribute):
                self._bind_mutation(call.func.value, statement)
            if call.args and callee.endswith(("shuffle", "_")):
                self._bind_mutation(call.args[0], statement)

    def _bind_name(self, name: str, statement: Statement) -> Key:
        self._is_local.setdefault((statement.scope, name), True)
        key = self.resolve_name(statement.scope, name)
        is_nonlocal = key[0] != statement.scope
        self._bindings[key].append(statement._replace(is_mutation=is_nonlocal))
        return key

    def _bind_mutation(self, target: ast.AST, statement: Statement) -> None:
        root, *attributes = _get_dotted_name(target)
        key = self.resolve_name(statement.scope, root)
        is_mutation = key[0] != statement.scope or key in self._parameters
        keys: list[Key] = [((), name) for name in attributes[:1] if root not in ("os", "sys")]
        if root == "self":
            keys = [(key[0][:-1], name) for name in attributes[:1]]
            is_mutation = not statement.scope[-1].endswith("init__")
        elif not isinstance(self._imports.get(key), ast.Import):
            keys.append(key)
            if key in self._imports:  # `from module import root` shares that module's object
                keys.append(((), root))
        for key in keys:
            self._bindings[key].append(statement._replace(is_mutation=is_mutation))

    def resolve_name(self, scope: Scope, name: str) -> Key:
        while len(scope) > 1 and not self._is_local.get((scope, name)):
            scope = scope[:-1]
        return scope, name

    def _is_trial_code(self, scope: Scope) -> bool:
        return any(scope[: index + 1] in self.trial_scopes for index in range(len(scope)))

    def find_definition(self, *keys: Key) -> list[Statement]:
        """Return the statements that bind or mutate `keys`, and a parameter's arguments."""
        statements = []
        for key in keys:
            is_variable = bool(key[0])
            for statement in self._bindings.get(key, ()):
                # An attribute of an object that is local to a trial is skipped.
                if is_variable or statement.is_mutation or not self._is_trial_code(statement.scope):
                    statements.append(statement)
            if key in self._parameters:
                statements += self.find_arguments(key[1], *self._parameters[key])
        return statements

    def find_arguments(self, name: str, callee: str, index: int) -> list[Statement]:
        """Return what each call of `callee` may pass as the keyword `name` or at `index`."""
        arguments = []
        for call, scope, *_ in self._calls.get(callee, ()):
            nodes = [keyword.value for keyword in call.keywords if keyword.arg in (name, None)]
            nodes += call.args[index : index + 1]
            arguments += [Statement(node, scope) for node in nodes]
        return arguments

    def find_reads(self, statement: Statement) -> list[Key]:
        nodes = [node for node in ast.walk(statement.get_tree()) if isinstance(node, ast.Name)]
        assigned_names = {node.id for node in nodes if isinstance(node.ctx, ast.Store)}
        names = {node.id for node in nodes} - assigned_names
        return [self.resolve_name(statement.scope, name) for name in sorted(names)]

    def find_setup(self) -> Iterator[Statement]:
        """Yield the statements that change global settings, such as `torch.manual_seed(0)`."""
        for statement in self.statements:
            match statement.node:
                case ast.Assign([target]) | ast.Expr(ast.Call(target)):
                    is_running = len(statement.scope) == 1 or statement.scope in self.current_lines
                    if is_running and self._is_global_setting(target, statement):
                        yield statement

    def _is_global_setting(self, target: ast.expr, statement: Statement) -> bool:
        """Return whether calling or assigning to `target` may change a trial's results."""
        parts = _get_dotted_name(target)
        import_node = self._imports.get(self.resolve_name(statement.scope, parts[0]))
        if isinstance(statement.node, ast.Assign):
            is_setting = isinstance(import_node, ast.Import)
        else:
            is_function = import_node is not None or len(parts) == 1  # and not an object's method
            is_setting = is_function and bool(SETUP_CALLS.fullmatch(parts[-1]))
        return is_setting and not OUTPUT_SETTINGS.search(ast.unparse(target))

    def is_sweep_key(self, name: str) -> bool:
        """Return True for "n" if there is a `Sweep(trials=args.n)` or `Sweep(trials=CFG["n"])`."""
        identifiers = {name, f"[{name}"}
        calls = self._calls["Sweep"]
        return any(identifiers.intersection(find_identifiers(call.node)) for call in calls)

    def is_initialization(self, statement: Statement) -> bool:
        """Return whether `statement` may run before the sweep, and not only in a trial."""
        scope = statement.scope
        has_run = len(scope) == 1 or scope[:2] in self.current_lines or scope[1] in self._calls
        return has_run and (scope[-1] == "__init__" or not self._is_trial_code(scope))

    def is_volatile(self, definition: list[Statement], has_path: bool = False) -> bool:
        """Return whether an unchanged script may compute another value from `definition`."""
        pending = list(definition)
        visited: set[Key] = set()
        while pending:
            statement = pending.pop()
            names = set(find_identifiers(statement.get_tree()))
            if statement.is_mutation and self._is_trial_code(statement.scope):
                return True  # a trial modifies the value, so it is mutable state
            if any(map(VOLATILE.fullmatch, names)) or (has_path and names & PATH_SOURCES):
                return True
            keys = set(self.find_reads(statement))
            # An attribute or an imported name may belong to `self` or to any other module.
            names -= {key[1] for key in keys if key in self._is_local}
            owners = {(), statement.scope[:-1], *self._modules} - {statement.scope[:1]}
            keys |= {(owner, name) for owner in owners for name in names}
            pending += self.find_definition(*(keys - visited))
            visited |= keys
        return False


def find_identifiers(tree: ast.AST) -> Iterator[str]:
    """Yield the names that `tree` reads, "[x" for the key "x", and "$X" for `os.environ["X"]`."""
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()):
                yield name
            case ast.alias(name) | ast.ImportFrom(str(name)):
                yield from name.split(".")
            case ast.Subscript(base, ast.Constant(key)) | ast.Call(base, [ast.Constant(key), *_]):
                is_input = not {"environ", "getenv", "argv"}.isdisjoint(_get_dotted_name(base))
                prefix = "$" if is_input else "["
                yield prefix + str(key)
            case ast.Set() | ast.SetComp():
                yield "set"


def _get_dotted_name(node: ast.AST) -> list[str]:
    """Return ["a", "b", "c"] for `a.b[0].c`. The first item is "" unless the root is a name."""
    if isinstance(node, ast.Attribute):
        return [*_get_dotted_name(node.value), node.attr]
    if isinstance(node, ast.Subscript):
        return _get_dotted_name(node.value)
    return [node.id if isinstance(node, ast.Name) else ""]
