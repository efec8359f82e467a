"""`Sweep`, the entry point of the Python API."""

from __future__ import annotations  # Otherwise inspect.signature fails on deferred imports.

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from sweeps.engine.validation import build_type_error, to_boolean, to_location
from sweeps.planning.declaration import SweepDeclaration

if TYPE_CHECKING:
    from analysis import Results


@dataclass(frozen=True, kw_only=True)
class Sweep(SweepDeclaration):
    """A hyperparameter sweep. Its arguments are validated when `run` or `main` is called.

    Args:
        name: The name of the results directory and of the MLflow experiment.
        trainable: A built-in model's name, a `Trainer`, or a function `train(config, seed)` that
            returns or yields a dict of metrics.
        space: A Tune domain, a `grid_search` or a fixed value for each field.
        maximize: The metric or metrics to maximize. A built-in model has a default objective.
        minimize: The metric or metrics to minimize.
        defaults: A function's default config. It is tried first, and is the baseline that the
            winner is compared with.
        starting_points: Values of searched fields to try first. The sampler chooses the fields
            that a point omits.
        steps: How many times a generator yields, or the name of the field that holds that
            number. It enables pruning and checkpoints.
        trials: The total number of trials. Default: every point of a grid, otherwise 64.
        seeds: The number of seeds per trial.
        confirm_seeds: The number of fresh seeds per finalist; 0 skips confirmation.
        sampler: The sampler's name. Default: "auto".
        prune: Whether to stop long trials early if their intermediate scores are poor.
        cpus: The number of CPUs per worker.
        gpus: The number or fraction of GPUs per worker. Default: 0, except that a built-in model
            uses a GPU if it benefits from one.
        timeout: The time limit for each run, in seconds or as a string such as "1h30m".
        trial_timeout: The time after which a trial fails as timed out.
        accept_code_change: Whether to resume although the trainable's code has changed.
        include: Paths to upload to a cluster although git ignores them.
        checkpoints: A directory or s3:// URI for checkpoints. Default: in the store.
    """

    def run(
        self, store: str | Path = ".", tracking_uri: str | None = None, local: bool = False
    ) -> Results:
        """Run the remaining trials, confirm the finalists, and publish the results to MLflow.

        Args:
            store: The directory that holds mlflow.db and results/.
            tracking_uri: Another MLflow database or server. Default: MLFLOW_TRACKING_URI.
            local: Whether to run on this machine even if a Ray cluster is available.

        Returns:
            The results of all trials, including those of earlier runs of this sweep.

        Raises:
            BadInput: An argument is invalid, or conflicts with the stored sweep of this name.
            StorageError: The store cannot be read or written.
        """
        from sweeps.engine.driver import run_sweep
        from sweeps.engine.execution.ray_session import RaySession
        from sweeps.planning.builder import make_plan

        if (directory := to_location("store", store)) is None:
            raise build_type_error("store", "a path", store)
        tracking_uri = to_location("tracking_uri", tracking_uri)
        plan = make_plan(self)
        with RaySession(to_boolean("local", local)) as session:
            return run_sweep(plan, Path(directory), tracking_uri, session)

    def main(self, argv: Sequence[str] | None = None) -> NoReturn:
        """Parse the command line, run the sweep, print the verdict, and exit.

        Args:
            argv: The command-line arguments. Default: `sys.argv[1:]`.

        Raises:
            SystemExit: Always. The status is 0 on success, 1 after a failure, and 2 for invalid
                input.
        """
        from sweeps.cli.script import run_script

        run_script(self, argv)
