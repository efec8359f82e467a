"""Which encoder, trained on the linear domain and then frozen, transfers best to another?"""

from ray import tune

from sweeps import Sweep

sweep = Sweep(
    name="transfer",
    trainable="bgwm",
    space={
        "domain": "linear",
        "method": tune.grid_search(["bgwm", "reconstruction", "forward_only", "untrained"]),
        "transfer_to": tune.grid_search(["pendulum", "grid"]),
    },
    # The error is normalized because the raw error favors the smallest latent scale.
    maximize="transfer_r2",
    minimize="transfer_normalised_error",
    seeds=10,
    confirm_seeds=0,  # This study compares methods and selects no winner.
)

if __name__ == "__main__":
    sweep.main()
