"""How well does each representation transfer across sub-goals, tasks, scale and start states?"""

from ray import tune

from sweeps import Sweep

sweep = Sweep(
    name="compositionality",
    trainable="factored",
    space={
        "steps": 300_000,
        "transfer_steps": 150_000,
        "curriculum": True,
        "method": tune.grid_search(["pixels", "expert", "supervised", "covik", "maskedfd"]),
        "protocol": tune.grid_search(["bottom_up", "top_down", "task", "scale", "state"]),
    },
    maximize=["transfer_success_rate", "transfer_step_weighted_reward"],
    seeds=2,
    confirm_seeds=0,  # This study compares methods and selects no winner.
)

if __name__ == "__main__":
    sweep.main()
