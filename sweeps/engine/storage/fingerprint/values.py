"""Digests of plain data. No method, property or `repr` of a user's object is called."""

import hashlib
import sys
from argparse import Namespace
from contextlib import suppress
from dataclasses import is_dataclass
from inspect import CO_HAS_DOCSTRING
from pathlib import PurePath
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

SCALAR_TYPES = {type(None), bool, int, float, complex, str, bytes, range, slice, type(...)}
MAX_HASHED_BYTES = 2**30  # the rows of a larger array are subsampled


def digest_text(content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]


def has_type(value: object, *types: type) -> bool:
    """Unlike `isinstance`, this does not evaluate the `__class__` property of a proxy."""
    return issubclass(type(value), types)


def is_scalar_sequence(value: Any) -> bool:
    return type(value) in (list, tuple) and set(map(type, value)) <= SCALAR_TYPES


def is_record(value: object) -> bool:
    has_fields = is_dataclass(type(value)) or has_type(value, Namespace, SimpleNamespace)
    return has_fields and bool(get_attributes(value))  # a dataclass may have slots instead


def get_attributes(value: object) -> Any:
    with suppress(AttributeError):
        return object.__getattribute__(value, "__dict__")
    return {}


def get_items(value: Any) -> list[Any] | None:
    """Return the items of a built-in container (the values of a dict), or else None."""
    if has_type(value, dict):
        return list(dict.values(value))
    bases: tuple[Any, ...] = list, tuple, set, frozenset
    for base in bases:
        if has_type(value, base):
            return list(base.__iter__(value))
    return None


def describe_value(value: Any) -> object:
    """Return content with a reproducible `repr`. Raise TypeError unless `value` is plain data."""
    if type(value) in SCALAR_TYPES or (type(value) is list and is_scalar_sequence(value)):
        return value
    if type(value) is CodeType:
        has_docstring = value.co_flags & CO_HAS_DOCSTRING
        constants = value.co_consts[1:] if has_docstring else value.co_consts
        return value.co_code, value.co_names, describe_value(constants)
    if has_type(value, FunctionType, type):
        return value.__qualname__
    if has_type(value, PurePath):
        return PurePath.__str__(value)
    if has_type(value, dict):  # in any order, since it may have been built from a set
        return sorted(map(describe_value, dict.items(value)), key=repr)
    if (items := get_items(value)) is not None:
        items = list(map(describe_value, items))
        return sorted(items, key=repr) if has_type(value, set, frozenset) else items
    if is_record(value):
        return type(value).__name__, describe_value(get_attributes(value))
    return _describe_array(value)


def _describe_array(value: Any) -> object:
    """Describe a NumPy array, a tensor or a pandas object. Raise TypeError for anything else."""
    torch, pandas = sys.modules.get("torch"), sys.modules.get("pandas")
    if type(value) is getattr(torch, "Tensor", None):
        value = value.numpy(force=True)
    if pandas and type(value) in (pandas.DataFrame, pandas.Series):
        row_hashes = pandas.util.hash_pandas_object(value).to_numpy()
        return list(map(str, getattr(value, "columns", ()))), describe_value(row_hashes)
    if not has_type(value, np.ndarray, np.generic):
        raise TypeError(f"A {type(value).__name__} is not plain data.")
    array = np.atleast_1d(np.asarray(value))
    if array.dtype.hasobject:
        return describe_value(array.tolist())
    stride = 1 + array.nbytes // MAX_HASHED_BYTES
    rows = array[::stride]
    return str(array.dtype), array.shape, hashlib.sha256(rows.tobytes()).hexdigest()
