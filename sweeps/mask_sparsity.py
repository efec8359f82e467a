"""How sparse should MaskedFD's mask be, and over how many factors?"""

from ray import tune

from sweeps import Sweep

sweep = Sweep(
    name="mask_sparsity",
    trainable="factored",
    space={
        "method": "maskedfd",
        "steps": 300_000,
        "mask_sparsity": tune.loguniform(1e-5, 1e-1),
        "latent_size": tune.randint(2, 13),
    },
    maximize="solved_mig",
    trials=16,
    seeds=2,
    confirm_seeds=4,
)

if __name__ == "__main__":
    sweep.main()
