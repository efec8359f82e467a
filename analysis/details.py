"""A trial's artifacts other than metrics: the curves and arrays of each seed."""

import json
import logging
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

CURVES_FILE = "curves.json"
ARRAYS_FILE = "details.npz"

Curves = dict[str, dict[int, float]]  # name -> step -> value


@dataclass(frozen=True)
class Details:
    """The curves and arrays of one trial.

    Attributes:
        curves: For each seed that reported curves, a mapping of name -> step -> value.
        arrays: For each array name, a list with one array per seed.
    """

    curves: list[Curves] = field(default_factory=list)
    arrays: dict[str, list[NDArray[Any]]] = field(default_factory=dict)


def read_curves(directory: Path) -> list[Curves]:
    with _suppress_read_errors(directory / CURVES_FILE) as path:
        return [
            {
                name: {int(step): value for step, value in curve.items()}
                for name, curve in curves.items()
            }
            for curves in json.loads(path.read_bytes()).values()
        ]
    return []


def read_details(directory: Path) -> Details:
    arrays = defaultdict(list)
    with _suppress_read_errors(directory / ARRAYS_FILE) as path, np.load(path) as archive:
        for key, array in dict(archive).items():
            arrays[key.partition("/")[2]].append(array)
    return Details(read_curves(directory), dict(arrays))


@contextmanager
def _suppress_read_errors(path: Path) -> Iterator[Path]:
    """Suppress errors from a missing or corrupt file. Scores are stored elsewhere."""
    try:
        yield path
    except FileNotFoundError:
        pass
    except ValueError, EOFError, zipfile.BadZipFile, zlib.error:
        logging.getLogger(__name__).warning(
            "%s is damaged and was skipped. No score is lost.", path
        )
