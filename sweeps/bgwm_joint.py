"""A joint search over BGWM's α, β, latent size and learning rate.

To see the Pareto front of selectivity's two terms, pass:
--name pareto --maximize r2_relevant --minimize r2_irrelevant
"""

from ray import tune

from sweeps import Sweep

sweep = Sweep(
    name="bgwm_joint",
    trainable="bgwm",
    space={
        "domain": "grid",
        "alpha": tune.loguniform(1e-3, 1e2),
        "beta": tune.loguniform(1e-4, 1e1),
        "latent_size": tune.lograndint(2, 33),
        "learning_rate": tune.loguniform(1e-4, 3e-2),
    },
    trials=128,
)

if __name__ == "__main__":
    sweep.main()
