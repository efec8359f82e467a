"""The trainer and the script's set-up, serialized for a template that is not a fork of the driver.

The script is never run again. Its definitions are pickled by value, its imports are repeated, and
what it changed in modules is copied (module_state.py).
"""

import io
import os
import pickle
import site
import sys
import sysconfig
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import IO, Self

import psutil

from trainables.isolation import script
from trainables.isolation.module_state import capture_module_state
from trainables.isolation.pickling import ScriptPickler
from trainables.isolation.preloading import THREAD_VARIABLES, import_modules
from trainables.protocol import Trainer


@dataclass(frozen=True)
class ProcessSetup:
    """What has to be in place before the trainer can be unpickled."""

    working_directory: str
    project_directory: Path
    script_path: str | None
    script_module: str | None  # if the script was run with `python -m`
    argv: list[str]
    path_prefix: list[str]  # the script's entries of sys.path, before and after Python's own
    path_suffix: list[str]
    variables: dict[str, str]
    module_names: list[str]
    runs_in_copy: bool = False  # the worker's current directory is a copy of project_directory

    @classmethod
    def from_script(cls, variables: dict[str, str]) -> Self:
        main, modules = sys.modules["__main__"], script.find_imported_modules()
        paths = [str(Path(entry).absolute()) for entry in sys.path]
        split = next((i for i, path in enumerate(paths) if _is_default_path(path)), len(paths))
        project_modules = [main, *filter(script.is_project_module, modules)]
        source = "\n".join(text for m in project_modules for text in script.read_source(m))
        inherited = psutil.Process().environ()
        return cls(
            working_directory=str(Path.cwd()),
            project_directory=script.find_project_directory(),
            script_path=getattr(main, "__file__", None),
            script_module=getattr(main.__spec__, "name", None),
            argv=sys.argv[:1],  # the options may hold credentials
            path_prefix=paths[:split],
            path_suffix=[path for path in paths[split:] if not _is_default_path(path)],
            variables={
                name: value
                for name, value in variables.items()
                if value != inherited.get(name) and name in source and not _is_set_by_worker(name)
            },
            module_names=[
                m.__name__
                for m in modules
                if m.__name__.partition(".")[0] not in script.DRIVER_PACKAGES
            ],
        )

    def apply_to_process(self) -> None:
        if not self.runs_in_copy:
            with suppress(OSError):  # the worker is on another machine
                os.chdir(self.working_directory)
        os.environ.update(self.variables)
        sys.argv = self.argv
        sys.path[:0] = map(self._relocate_path, self.path_prefix)
        sys.path += map(self._relocate_path, self.path_suffix)
        main = sys.modules["__main__"] = sys.modules["__mp_main__"] = ModuleType("__main__")
        if self.script_path:
            main.__file__ = self._relocate_path(self.script_path)
        if self.script_module:
            main.__spec__ = ModuleSpec(self.script_module, None)

    def _relocate_path(self, path: str) -> str:
        if self.runs_in_copy and Path(path).is_relative_to(self.project_directory):
            copy = Path(path).relative_to(self.project_directory).absolute()
            return str(copy) if copy.exists() else path
        return path


def _is_default_path(path: str) -> bool:
    """Return whether this entry of sys.path is Python's, of which each node has its own."""
    directories = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    return any(map(Path(path).is_relative_to, directories))


def _is_set_by_worker(name: str) -> bool:
    return name in THREAD_VARIABLES or name.endswith("_VISIBLE_DEVICES") or name.startswith("RAY_")


def dump_trainer(trainer: Trainer) -> bytes:
    pickler = ScriptPickler(file := io.BytesIO())
    pickler.dump((trainer, capture_module_state()))
    pickler.dump(dict(pickler.definitions))  # references into the first pickle
    return file.getvalue()


def load_trainer(setup: ProcessSetup, file: IO[bytes]) -> Trainer:
    """Restore what `dump_trainer` wrote, in a process to which `setup` has been applied."""
    import_modules(setup.module_names)
    unpickler = pickle.Unpickler(file)
    trainer, restore_steps = unpickler.load()
    # pickle finds them there when the call sends them to a process pool.
    vars(sys.modules["__main__"]).update(unpickler.load())
    for restore in restore_steps:
        restore()
    assert isinstance(trainer, Trainer)
    return trainer
