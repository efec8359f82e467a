"""Loading the weights that a sweep has trained. Only arrays are read; nothing is unpickled."""

from __future__ import annotations  # Otherwise inspect.signature fails on deferred imports.

import re
import zipfile
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sweeps.engine.storage.errors import StorageError
from sweeps.engine.storage.store import Store
from trainables.errors import BadInput

if TYPE_CHECKING:
    from torch import nn


def load_weights(
    sweep: str | Path, store: str | Path = ".", trial: int | None = None, seed: int | None = None
) -> dict[str, NDArray[Any]]:
    """Load the arrays that one trial saved for one seed.

    Args:
        sweep: The name of a sweep in `store`, or the path of a weights.npz file.
        store: The directory that holds results/.
        trial: The trial number. Default: the best trial.
        seed: A seed of the search or of a confirmation. Default: the trial's first seed.

    Returns:
        The arrays by name.

    Raises:
        BadInput: An argument is invalid, or the selected weights do not exist.
        StorageError: The weights file is corrupt.
    """
    is_file = str(sweep).lower().endswith(".npz")
    if is_file and (trial is not None or Path(store) != Path()):
        argument = f"trial={trial!r}" if trial is not None else f"store={str(store)!r}"
        raise BadInput(
            f"{argument} selects weights by a sweep's name, but {sweep} is the path of one "
            "trial's weights. Omit that argument, or pass the sweep's name."
        )
    for name, value in ("trial", trial), ("seed", seed):
        if isinstance(value, bool) or not isinstance(value, Integral | None):
            raise BadInput(f"`{name}` must be an integer or None, not {value!r}.")
    if is_file:
        path = Path(sweep).expanduser()
    else:
        path = _find_weights_path(str(sweep), Path(store), trial, seed)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            matches = [re.match(r"seed_(\d+)/", key) for key in archive]
            seeds = sorted({int(match[1]) for match in matches if match})
            if not seeds or seed not in (None, *seeds):
                raise BadInput(f"{path} holds weights for the seeds {seeds}, and no others.")
            prefix = f"seed_{seeds[0] if seed is None else seed}/"
            return {
                key.removeprefix(prefix): archive[key] for key in archive if key.startswith(prefix)
            }
    except FileNotFoundError:
        raise BadInput(f"There are no weights at {path}.") from None
    except zipfile.BadZipFile as error:
        raise StorageError(f"{path} is damaged: {error}.") from None


def load_encoder(
    sweep: str | Path, store: str | Path = ".", trial: int | None = None, seed: int | None = None
) -> nn.Module:
    """Load the encoder that one trial of a built-in model trained for one seed.

    Args:
        sweep: The name of a sweep in `store`, or the path of a weights.npz file.
        store: The directory that holds results/.
        trial: The trial number. Default: the best trial.
        seed: A seed of the search or of a confirmation. Default: the trial's first seed.

    Returns:
        The encoder, with gradients disabled.

    Raises:
        BadInput: The selected weights do not exist, or are not those of a built-in model.
        StorageError: The weights file is corrupt.
    """
    import torch

    arrays = load_weights(sweep, store, trial, seed)
    weights = {name: torch.from_numpy(array) for name, array in arrays.items()}
    with torch.random.fork_rng(devices=[]):  # Initializing layers consumes random numbers.
        if {"mean.weight", "dynamics.weight"} <= weights.keys():
            from core.bgwm import exported as bgwm

            return bgwm.Encoder(weights).requires_grad_(False)
        if "representation.encoder.dense.0.weight" in weights:
            from core.factored import exported as factored

            return factored.Encoder(weights).requires_grad_(False)
    raise BadInput(f"{sweep} has no encoder of a built-in kind. Use load_weights for its arrays.")


def _find_weights_path(name: str, store: Path, trial: int | None, seed: int | None) -> Path:
    from sweeps.engine.storage.results import get_confirmations, load_results
    from sweeps.engine.storage.snapshot import read_database
    from sweeps.engine.storage.trial_files import TrialFiles

    directory = Store(store).find_directory(name)
    snapshot = read_database(directory)
    files = TrialFiles(directory.trials)
    if trial is None:
        stored_results = load_results(directory, snapshot) if snapshot.definition else None
        if not (stored_results and stored_results.results.best):
            raise BadInput(f"No trial of {name} has succeeded yet.")
        trial = stored_results.results.best.trial
        if seed is None:
            files = stored_results.best_files
    for confirmation in get_confirmations(snapshot):
        if seed in confirmation.round.seeds:
            files = TrialFiles(directory.path / confirmation.study_name)
    return files.get_weights_path(trial)
