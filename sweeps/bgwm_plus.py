"""The search for bgwm_plus's defaults: one setting for all three domains."""

from ray import tune

from sweeps import Sweep
from trainables.bgwm import EveryDomain

sweep = Sweep(
    name="bgwm_plus",
    trainable=EveryDomain(),
    space={
        "method": "bgwm_plus",
        "alpha": tune.choice([0, 0.03, 0.3]),
        "beta": tune.loguniform(1e-2, 1),
        "forward_weight": tune.loguniform(1e-2, 1),
        "inverse_weight": tune.loguniform(0.3, 10),
        "inverse_steps": tune.choice([1, 2, 4]),
        "learning_rate": tune.loguniform(3e-3, 5e-2),
    },
    maximize="selectivity",
    trials=64,
    seeds=3,
)

if __name__ == "__main__":
    sweep.main()
