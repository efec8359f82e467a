"""Pickling a script's objects by value."""

import io
import sys
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import IO, Any

import cloudpickle

NO_FILENAME = "<dynamic-code>"  # what cloudpickle stores instead


class ScriptPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also records the script's top-level classes and functions that it has pickled."""

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        self.definitions: dict[str, Any] = {}
        self._main_namespace = vars(sys.modules["__main__"])

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        # cloudpickle refuses subclasses of modules, such as that of torch.backends.cudnn.
        if kind is not ModuleType and issubclass(kind, ModuleType):
            return import_module, (obj.__name__,)
        if kind is CodeType:  # keep the file name, which tracebacks need
            constructor, fields = self.dispatch_table[CodeType](obj)
            return constructor, tuple(obj.co_filename if f == NO_FILENAME else f for f in fields)
        is_definition = issubclass(kind, type | FunctionType) and obj.__module__ == "__main__"
        if is_definition and self._main_namespace.get(name := obj.__qualname__) is obj:
            self.definitions[name] = obj
        return super().reducer_override(obj)


def find_pickling_error(value: object) -> Exception | None:
    """Return the error that pickling `value` raises, if any. No NumPy array is copied."""
    try:
        ScriptPickler(io.BytesIO(), buffer_callback=lambda buffer: None).dump(value)
    except Exception as error:
        return error
    return None
