"""How should CovIK weight covariance, inverse kinematics and smoothness?"""

from ray import tune

from sweeps import Sweep

sweep = Sweep(
    name="covik",
    trainable="factored",
    space={
        "method": "covik",
        "steps": 300_000,
        "covariance_weight": tune.loguniform(0.02, 2),
        "inverse_weight": tune.loguniform(0.1, 30),
        "smoothness_weight": tune.loguniform(0.1, 10),
    },
    maximize="solved_mig",
    trials=16,
    seeds=2,
    confirm_seeds=4,
)

if __name__ == "__main__":
    sweep.main()
