"""Collect the files that a cluster needs: latentsweep's packages and the user's project."""

import filecmp
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from sweeps.engine.execution.gitignore import IgnoreRules
from sweeps.engine.output.log import log_message
from trainables.errors import BadInput
from trainables.isolation.imports import ImportedFile, find_imported_files
from trainables.isolation.script import PACKAGES, find_project_directory

INSTALL_DIRECTORY = Path(__file__).resolve().parents[3]
OUTPUT_NAMES = {"results", "mlruns", "mlflow.db", "paper"}
MAX_FILE_BYTES = 50_000_000
MAX_BYTES = 400_000_000  # Ray's limit for a working_dir is 512 MiB.
MAX_FILES = 20_000

# Receives a dict from module name to path, and returns the names that the cluster cannot import.
ModuleCheck = Callable[[dict[str, str]], Iterable[str]]


def create_bundle(
    target: Path,
    data: Iterable[str] = (),
    include: Iterable[str] = (),
    find_missing_modules: ModuleCheck = lambda paths: (),
) -> list[str]:
    """Copy the files to send into `target`, and return the argv that runs this program there.

    Args:
        data: The trainer's inputs. Each one that is a relative path to a file is sent.
        include: Files and directories to send even if they are ignored or outside the project.
        find_missing_modules: Called with the imported modules that are outside the project.

    Raises:
        BadInput: A limit is exceeded, or the script imports a file that is not on the cluster.
    """
    main_module = sys.modules["__main__"]
    script = Path(getattr(main_module, "__file__", "notebook")).resolve()
    is_built_in = script.is_relative_to(INSTALL_DIRECTORY / "sweeps")
    if is_built_in:
        module_name: str | None = f"sweeps.{script.stem}"
        root = Path.cwd()
    else:
        module_name = getattr(main_module.__spec__, "name", None)
        root = find_project_directory()

    bundle = _Bundle(target, root)
    rules = IgnoreRules(root)
    bundle.add_packages()
    for path in map(Path, data):
        bundle.add_data(path)
    if script.is_file() and (is_built_in or script.is_relative_to(root)):
        bundle.add_file(script, bundle.get_destination(script))
    # A directory that is named like a latentsweep package is sent only if it contains the script.
    conflicting_names = {name for name in PACKAGES if not script.is_relative_to(root / name)}
    excluded = {root / name for name in OUTPUT_NAMES | conflicting_names}
    for argument in include:
        bundle.add_included_path(_resolve_include(argument, root), excluded, rules)
    if not is_built_in:
        bundle.add_project_files(lambda path: path in excluded or rules.is_ignored(path))
    _check_imports(bundle, find_imported_files(script, root), find_missing_modules)
    if module_name:
        return ["python", "-m", module_name]
    return ["python", f"./{script.relative_to(root)}"]


class _Bundle:
    def __init__(self, target: Path, root: Path) -> None:
        self._target = target
        self._root = root
        self._byte_count = self._file_count = 0
        self._sources: set[Path] = set()

    def contains_file(self, path: Path) -> bool:
        return path.resolve() in self._sources

    def get_source_root(self, path: Path) -> Path | None:
        """Return the ancestor of `path` that corresponds to the bundle's root, if there is one."""
        if any(path.is_relative_to(INSTALL_DIRECTORY / name) for name in PACKAGES):
            return INSTALL_DIRECTORY
        return self._root if path.is_relative_to(self._root) else None

    def get_destination(self, path: Path) -> Path:
        """Return the path in the bundle. An external path goes to its root, which is importable."""
        return path.relative_to(self.get_source_root(path) or path.parent)

    def add_packages(self) -> None:
        rules = IgnoreRules(INSTALL_DIRECTORY)
        if any(rules.is_ignored(INSTALL_DIRECTORY / name / "__init__.py") for name in PACKAGES):
            # The packages are installed in a virtual environment that git ignores.
            rules = IgnoreRules(INSTALL_DIRECTORY, standalone=True)
        for name in PACKAGES:
            for path in _walk_files(INSTALL_DIRECTORY / name, rules.is_ignored):
                self._copy_file(path, path.relative_to(INSTALL_DIRECTORY))

    def add_data(self, path: Path) -> None:
        # Any other input has to exist on the cluster already.
        if path.is_file() and not path.is_absolute():
            if ".." in path.parts or self._byte_count + path.stat().st_size > MAX_BYTES:
                raise BadInput(
                    f"{path} cannot be sent: data files must be inside the current directory and "
                    f"total at most {MAX_BYTES / 1e6:g} MB. Alternatively, pass an absolute path "
                    "that exists on the head node."
                )
            self.add_file(path, path)

    def add_included_path(self, included: Path, excluded: set[Path], rules: IgnoreRules) -> None:
        def is_excluded(path: Path) -> bool:
            links_outside = not path.resolve().is_relative_to(included.resolve())
            return path in excluded or (links_outside and rules.is_ignored(path.resolve()))

        for path in _walk_files(included, is_excluded) if included.is_dir() else [included]:
            self.add_file(path, self.get_destination(included) / path.relative_to(included))

    def add_project_files(self, is_excluded: Callable[[Path], bool]) -> None:
        for path in _walk_files(self._root, is_excluded):
            if path.stat().st_size <= MAX_FILE_BYTES:
                self.add_file(path, path.relative_to(self._root))
            elif not self.contains_file(path):
                log_message(f"Not sent to the cluster (over {MAX_FILE_BYTES / 1e6:g} MB): {path}")

    def add_file(self, path: Path, destination: Path) -> None:
        if (existing_copy := self._target / destination).exists():
            if not filecmp.cmp(path, existing_copy):
                raise BadInput(
                    f"{path} cannot be sent: its destination {destination} conflicts with a "
                    "latentsweep file or with another file that is sent. Rename it."
                )
            self._sources.add(path.resolve())
            return
        self._byte_count += path.stat().st_size
        self._file_count += 1
        if self._byte_count > MAX_BYTES or self._file_count > MAX_FILES:
            raise BadInput(
                f"{self._root} is too large to send to a cluster: the limit is {MAX_FILES:,} files "
                f"and {MAX_BYTES / 1e6:g} MB. Run from a directory with only what the sweep needs."
            )
        self._copy_file(path, destination)

    def _copy_file(self, path: Path, destination: Path) -> None:
        (self._target / destination).parent.mkdir(parents=True, exist_ok=True)
        try:
            shutil.copy(path, self._target / destination)
        except PermissionError as error:
            raise BadInput(f"{path} cannot be sent: {error.strerror}.") from None
        self._sources.add(path.resolve())


def _walk_files(
    directory: Path, is_excluded: Callable[[Path], bool], parents: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """Yield the files below `directory`, without hidden ones and virtual environments."""
    if directory.resolve() in parents or not os.access(directory, os.R_OK | os.X_OK):
        return  # This is a symlink cycle or an unreadable directory.
    for path in sorted(directory.iterdir()):
        if path.name.startswith((".", "__pycache__")) or not path.exists() or is_excluded(path):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not (path / "pyvenv.cfg").exists():
            yield from _walk_files(path, is_excluded, (*parents, directory.resolve()))


def _resolve_include(argument: str, root: Path) -> Path:
    """Resolve a relative `argument` against the current directory, or else against `root`."""
    for base in Path.cwd(), root:
        path = Path(os.path.normpath(base / os.path.expanduser(argument)))  # noqa: PTH111
        if argument and (path.is_file() or path.is_dir()):
            return path
    raise BadInput(f"--include {shlex.quote(argument)}: there is no such file or directory.")


def _check_imports(
    bundle: _Bundle, imports: list[ImportedFile], find_missing_modules: ModuleCheck
) -> None:
    """Raise BadInput for required imports that would fail on the cluster, and log optional ones."""
    unsent_files = [file for file in imports if not bundle.contains_file(file.path)]
    external_modules = {
        file.module_name: str(file.path)
        for file in unsent_files
        if not bundle.get_source_root(file.path)
    }
    missing_modules = find_missing_modules(external_modules) if external_modules else ()
    available_modules = external_modules.keys() - missing_modules
    errors: dict[Path, str] = {}
    for file in unsent_files:
        if file.module_name in available_modules:
            continue
        if file.module_name in external_modules:
            path = file.get_top_level_path()
            reason = "it is outside the directory that is sent"
        else:
            path = file.path
            reason = "git ignores it or it is in an excluded directory"
        message = (
            f"The sweep imports {file.path}, which is not sent to the cluster: {reason}. "
            f"To send it, add:  --include {shlex.quote(os.path.relpath(path))}"
        )
        if file.is_optional:
            log_message(message)
        else:
            errors.setdefault(path, message)
    if errors:
        raise BadInput("\n".join(errors.values()))
