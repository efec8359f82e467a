"""Tune BGWM on Gymnasium's Pendulum-v1, with six columns of drifting noise in each observation."""

from ray import tune

from sweeps import Sweep

Sweep(
    name="pendulum",
    trainable="bgwm",
    space={
        "domain": "Pendulum-v1",
        "distractors": 6,
        "alpha": tune.loguniform(1e-3, 1e1),
        "beta": tune.loguniform(1e-4, 1),
        "learning_rate": tune.loguniform(3e-4, 3e-2),
    },
    trials=32,
).main()
