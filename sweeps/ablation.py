"""The BGWM paper's five methods on its three domains."""

from ray import tune

from core.bgwm.domains import PAPER_DOMAINS
from core.bgwm.methods import PAPER_METHODS
from sweeps import Sweep

sweep = Sweep(
    name="ablation",
    trainable="bgwm",
    space={
        "method": tune.grid_search(list(PAPER_METHODS)),
        "domain": tune.grid_search(list(PAPER_DOMAINS)),
    },
    seeds=10,
    confirm_seeds=0,  # This study compares methods and selects no winner.
)

if __name__ == "__main__":
    sweep.main()
