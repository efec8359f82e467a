"""Each trial's curves, arrays and weights, which are too large for the study database."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from analysis.details import ARRAYS_FILE, CURVES_FILE
from sweeps.engine.storage.atomic import open_atomically
from sweeps.engine.storage.checkpoints import CHECKPOINT_FILES
from trainables.protocol import Outcome

WEIGHTS_FILE = "weights.npz"
TRIAL_FILES = (CURVES_FILE, ARRAYS_FILE, WEIGHTS_FILE, *CHECKPOINT_FILES)


@dataclass(frozen=True)
class TrialFiles:
    root: Path

    def get_trial_directory(self, trial: int) -> Path:
        return self.root / str(trial)

    def get_weights_path(self, trial: int) -> Path:
        return self.get_trial_directory(trial) / WEIGHTS_FILE

    def find_files(self) -> list[Path]:
        """Return the files that a sweep writes. Any other file under `root` is the user's."""
        return self._find_files(TRIAL_FILES)

    def find_checkpoints(self) -> list[Path]:
        return self._find_files(CHECKPOINT_FILES)

    def remove_files(self) -> None:
        for path in self.find_files():
            path.unlink()
            with suppress(OSError):  # the directory still has other files
                path.parent.rmdir()

    def remove_checkpoints(self) -> int:
        """Delete all checkpoints, and return the number of trials that had one."""
        paths = self.find_checkpoints()
        for path in paths:
            path.unlink()
        return len({path.parent for path in paths})

    def _find_files(self, names: Collection[str]) -> list[Path]:
        return [
            path
            for path in self.root.glob("*/*")
            if path.name in names and re.fullmatch(r"-1|0|[1-9][0-9]*", path.parent.name)
        ]

    def write_outcomes(self, trial: int, outcomes: Mapping[int, Outcome]) -> None:
        """Write the files of `outcomes`, keyed by seed, and delete those of an earlier attempt."""
        directory = self.get_trial_directory(trial)
        curves = {seed: outcome.curves for seed, outcome in outcomes.items() if outcome.curves}
        if curves:
            with open_atomically(directory / CURVES_FILE) as file:
                file.write(json.dumps(curves).encode())
        else:
            (directory / CURVES_FILE).unlink(missing_ok=True)
        weights = {seed: outcome.weights for seed, outcome in outcomes.items()}
        _write_arrays(self.get_weights_path(trial), weights, np.savez)
        details = {seed: outcome.details for seed, outcome in outcomes.items()}
        _write_arrays(directory / ARRAYS_FILE, details, np.savez_compressed)


def _write_arrays(
    path: Path, arrays_by_seed: Mapping[int, Mapping[str, Any]], save_arrays: Callable[..., None]
) -> None:
    arrays = {
        f"seed_{seed}/{name}": array
        for seed, seed_arrays in arrays_by_seed.items()
        for name, array in seed_arrays.items()
    }
    if arrays:
        with open_atomically(path) as file:
            save_arrays(file, allow_pickle=False, **arrays)
    else:
        path.unlink(missing_ok=True)
