"""Measure environment steps per CPU second for our PPO and for Stable-Baselines3's on MiniGrid.

The two alternate in one process, so that a change in the machine's speed affects both equally.
"""

import argparse
import math
import time
from collections import defaultdict, deque
from statistics import fmean
from typing import NamedTuple

from benchmarks.processes import create_process_pool
from benchmarks.tables import print_header, print_row
from core.factored.config import SOLVED, FactoredConfig

# The step counts of the baseline and of our PPO. The baseline can run fewer steps because its speed
# does not change as it learns.
STEP_COUNTS = {
    "BlockedUnlockPickup": (20_480, 307_200),
    "DoorKey-6x6": (40_960, 307_200),
    "FourRooms": (8192, 40_960),
}
LEARNING_STEP_COUNT = 300_000
EPISODE_WINDOW = 100
FLOP_SAMPLE_COUNT = 3  # rollouts, spread evenly over the training, whose FLOPs are counted


class Comparison(NamedTuple):
    baseline_rate: float  # steps per CPU second
    our_rate: float
    peak_flops_fraction: float
    baseline_steps_to_90: float
    our_steps_to_90: float


def compare_ppo(task: str, baseline_steps: int, our_steps: int, seed: int = 0) -> Comparison:
    """Train both. The time includes building the environments and network, but not imports."""
    from torch.utils.flop_counter import FlopCounterMode

    from benchmarks.arithmetic import measure_peak_flops
    from benchmarks.ppo_baseline import make_ppo
    from core.factored.train import Training

    config = FactoredConfig(env=f"MiniGrid-{task}-v0", steps=our_steps)
    recent_successes = deque(maxlen=EPISODE_WINDOW)
    flops_per_step = []
    baseline_steps_to_90 = math.inf
    cpu_seconds = defaultdict(float)
    previous_time = time.process_time()

    def add_elapsed_time(category):
        nonlocal previous_time
        now = time.process_time()
        cpu_seconds[category] += now - previous_time
        previous_time = now

    def on_baseline_step(local_variables, _):
        nonlocal baseline_steps_to_90
        recent_successes.extend(
            info["episode"]["r"] > 0 for info in local_variables["infos"] if "episode" in info
        )
        if len(recent_successes) == EPISODE_WINDOW and fmean(recent_successes) >= SOLVED:
            baseline_steps_to_90 = min(baseline_steps_to_90, baseline.num_timesteps)
        if baseline.num_timesteps % config.rollout_size == 0:
            add_elapsed_time("baseline")
            progress = baseline.num_timesteps / baseline_steps
            next_sample_progress = (len(flops_per_step) + 0.5) / FLOP_SAMPLE_COUNT
            if progress > next_sample_progress and learner.steps < learner.budget:
                # Counting FLOPs is slow, so this rollout is excluded from our time and steps.
                with FlopCounterMode(display=False) as counter:
                    learner.advance(learner.steps + 1)
                flops_per_step.append(counter.get_total_flops() / config.rollout_size)
                add_elapsed_time("counting")
            learner.advance(math.ceil(progress * our_steps))
            add_elapsed_time("ours")
        return True

    (learner,) = Training(config, seed).learners
    add_elapsed_time("ours")
    baseline = make_ppo(config, seed)
    baseline.learn(baseline_steps, on_baseline_step)
    add_elapsed_time("baseline")
    timed_steps = learner.steps - len(flops_per_step) * config.rollout_size
    our_rate = timed_steps / cpu_seconds["ours"]
    return Comparison(
        baseline_rate=baseline.num_timesteps / cpu_seconds["baseline"],
        our_rate=our_rate,
        peak_flops_fraction=our_rate * fmean(flops_per_step) / measure_peak_flops(),
        baseline_steps_to_90=baseline_steps_to_90,
        our_steps_to_90=learner.steps_to_90,
    )


def print_learning_table() -> None:
    print_header("Steps to 90% success", "SB3", "Ours")
    with create_process_pool() as pool:
        futures = [
            pool.submit(compare_ppo, "DoorKey-6x6", LEARNING_STEP_COUNT, LEARNING_STEP_COUNT, seed)
            for seed in range(2)
        ]
        for seed, future in enumerate(futures):
            result = future.result()
            print_row(f"Seed {seed}", result.baseline_steps_to_90, result.our_steps_to_90)


def print_throughput_table() -> None:
    rate_titles = "SB3 steps/s", "Our steps/s", "Speedup", "Fraction of peak FLOPS"
    print_header("Task", "Steps run (SB3, ours)", *rate_titles)
    with create_process_pool() as pool:
        futures = {
            task: pool.submit(compare_ppo, task, *step_counts)
            for task, step_counts in STEP_COUNTS.items()
        }
        for task, future in futures.items():
            result = future.result()
            print_row(
                task,
                ", ".join(f"{step_count / 1000:.0f}k" for step_count in STEP_COUNTS[task]),
                f"{result.baseline_rate:,.0f}",
                f"{result.our_rate:,.0f}",
                f"{result.our_rate / result.baseline_rate:.1f}×",
                f"{result.peak_flops_fraction:.0%}",
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--learning", action="store_true", help="compare the steps needed to solve DoorKey-6x6"
    )
    if parser.parse_args().learning:
        print_learning_table()
    else:
        print_throughput_table()


if __name__ == "__main__":
    main()
