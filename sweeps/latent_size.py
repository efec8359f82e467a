"""What does BGWM encode as its latent grows from 2 to 32 dimensions?"""

from ray import tune

from sweeps import Sweep

sweep = Sweep(
    name="latent_size",
    trainable="bgwm",
    space={"domain": "linear", "latent_size": tune.grid_search([2, 3, 4, 6, 8, 12, 16, 24, 32])},
    seeds=10,
)

if __name__ == "__main__":
    sweep.main()
