"""How strongly should BGWM weight bisimulation (α) against its bottleneck (β)?"""

from ray import tune

from sweeps import Sweep

sweep = Sweep(
    name="alpha_beta",
    trainable="bgwm",
    space={
        "domain": "grid",
        "alpha": tune.loguniform(1e-3, 1e2),
        "beta": tune.loguniform(1e-4, 1e1),
    },
    # The default objective is selectivity, or estimated_selectivity on a custom domain.
    trials=64,
    seeds=3,
)

if __name__ == "__main__":
    sweep.main()
