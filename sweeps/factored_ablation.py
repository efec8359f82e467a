"""Five representations, and CovIK and MaskedFD with each of their loss terms removed."""

from typing import get_args

from ray import tune

from core.factored.config import Method
from sweeps import Sweep

sweep = Sweep(
    name="factored_ablation",
    trainable="factored",
    space={"steps": 300_000, "method": tune.grid_search(list(get_args(Method)))},
    maximize=["solved_mig", "mean_training_return"],
    seeds=4,
    confirm_seeds=0,  # This study compares methods and selects no winner.
)

if __name__ == "__main__":
    sweep.main()
