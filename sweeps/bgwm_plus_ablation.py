"""bgwm_plus with each of its parts removed, and BGWM with only a distributional target added."""

from ray import tune

from core.bgwm.domains import PAPER_DOMAINS
from core.bgwm.methods import PLUS_METHODS
from sweeps import Sweep

sweep = Sweep(
    name="bgwm_plus_ablation",
    trainable="bgwm",
    space={
        "method": tune.grid_search([*PLUS_METHODS, "bgwm_distributional"]),
        "domain": tune.grid_search(list(PAPER_DOMAINS)),
    },
    seeds=10,
    confirm_seeds=0,  # This study compares methods and selects no winner.
)

if __name__ == "__main__":
    sweep.main()
