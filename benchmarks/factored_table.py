"""Print the tables of docs/results/factored.md.

Finished runs are cached in the output directory, so a rerun resumes from them. Delete that
directory after changing the training code.
"""

import argparse
import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from analysis.stats.confirmation import compute_t_interval
from analysis.tables import Table
from benchmarks.processes import create_process_pool
from core.factored.config import SOLVED, FactoredConfig

UNTRAINED = "untrained"
METHODS = {UNTRAINED: {}} | {
    name: {"method": name} for name in ("pixels", "expert", "supervised", "covik", "maskedfd")
}
# The best finalist of the CovIK search in docs/results/factored.md.
TUNED_METHODS = {
    "covik, tuned": {
        "method": "covik",
        "latent_size": 7,
        "factor_size": 1,
        "margin": 0,
        "covariance_weight": 0.41,
        "inverse_weight": 0.45,
        "smoothness_weight": 0.94,
    }
}
DOOR_KEY_SEED_COUNT = 8
TASKS = "DoorKey-6x6", "FourRooms", "BlockedUnlockPickup"
# The runs on DoorKey-6x6 and BlockedUnlockPickup also provide the results of one protocol each.
EXPERIMENTS = {
    "DoorKey-6x6": {"steps": 600_000, "protocol": "state"},
    "FourRooms": {"steps": 150_000, "env": "MiniGrid-FourRooms-v0"},
    "BlockedUnlockPickup": {
        "steps": 2_500_000,
        "protocol": "task",
        "blocked_env": "MiniGrid-BlockedUnlockPickup-v0",
        "curriculum": True,
    },
    "scale": {"steps": 300_000, "protocol": "scale"},
    "top_down": {"steps": 400_000, "protocol": "top_down"},
    "bottom_up": {"steps": 400_000, "protocol": "bottom_up", "curriculum": True},
}
EXPERIMENT_BY_PROTOCOL = {
    "bottom_up": "bottom_up",
    "top_down": "top_down",
    "task": "BlockedUnlockPickup",
    "scale": "scale",
    "state": "DoorKey-6x6",
}

# The metrics of one experiment, by method label and then by seed.
type ExperimentResults = dict[str, dict[int, dict[str, float]]]


class RunSpec(NamedTuple):
    experiment: str
    label: str
    config: FactoredConfig
    seed: int

    @property
    def file_name(self) -> str:
        digest = hashlib.sha256(self.config.model_dump_json().encode()).hexdigest()[:8]
        return f"{self.experiment}-{self.label}-{digest}-{self.seed}.json"


def iter_runs(seed_count: int) -> Iterator[RunSpec]:
    """Yield the runs in order of seed, so that stopping early still fills every table row."""
    for seed in range(max(seed_count, DOOR_KEY_SEED_COUNT)):
        for experiment, settings in EXPERIMENTS.items():
            is_door_key = experiment == "DoorKey-6x6"
            if seed >= seed_count and not is_door_key:
                continue
            methods = METHODS | TUNED_METHODS if is_door_key else METHODS
            for label, method_settings in methods.items():
                config = FactoredConfig(**settings, **method_settings)
                yield RunSpec(experiment, label, config, seed)


def train_and_save(run: RunSpec, path: Path, deadline: float) -> None:
    from core.factored.train import Training

    if time.time() > deadline:
        return
    start_time = time.process_time()
    training = Training(run.config, run.seed)
    # The first learner trains the encoder. Any other trains new heads, even for UNTRAINED.
    learners = training.learners[1:] if run.label == UNTRAINED else training.learners
    for learner in learners:
        learner.advance(learner.budget)
    metrics = training.result().metrics
    temporary_path = path.with_suffix(".partial")
    temporary_path.write_text(json.dumps(metrics | {"seconds": time.process_time() - start_time}))
    temporary_path.replace(path)


def format_interval(values: list[float], digit_count: int = 2) -> str:
    if len(values) < 3:  # An interval from two values would span the metric's whole range.
        return " and ".join(f"{value:.{digit_count}f}" for value in values)
    mean, low, _ = compute_t_interval(np.array(values, float))
    return f"{mean:.{digit_count}f} ± {mean - low:.{digit_count}f}"


def build_task_table(results: ExperimentResults) -> Table:
    header = ["method", "seeds solved", "success", "return", "median steps to 90%", "MIG"]
    header += ["block MIG", "MIG − pixels'", "correlation norm"]
    baseline = results.get("pixels", {})
    rows = []
    for label, metrics_by_seed in results.items():
        values = defaultdict(list)
        for metrics in metrics_by_seed.values():
            for name, value in metrics.items():
                values[name].append(value)
        solved_count = sum(rate >= SOLVED for rate in values["success_rate"])
        median_steps = np.median(values["steps_to_90"])
        mig_differences = [
            metrics["mig"] - baseline[seed]["mig"]
            for seed, metrics in metrics_by_seed.items()
            if seed in baseline
        ]
        rows.append(
            [
                label,
                f"{solved_count} of {len(metrics_by_seed)}",
                format_interval(values["success_rate"]),
                format_interval(values["episode_return"]),
                f"{median_steps / 1000:,.0f}k" if np.isfinite(median_steps) else "not reached",
                format_interval(values["mig"], 3),
                format_interval(values["block_mig"], 3),
                "" if label == "pixels" else format_interval(mig_differences, 3),
                format_interval(values["correlation_norm"], 1),
            ]
        )
    return Table(header, rows)


def build_protocol_table(
    results: dict[str, ExperimentResults], metric: str, digit_count: int
) -> Table:
    rows = []
    for label in METHODS:
        row = [label]
        for experiment in EXPERIMENT_BY_PROTOCOL.values():
            metrics_by_seed = results[experiment].get(label, {})
            values = [metrics[f"transfer_{metric}"] for metrics in metrics_by_seed.values()]
            row.append(format_interval(values, digit_count))
        rows.append(row)
    return Table(["method", *EXPERIMENT_BY_PROTOCOL], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output-directory", type=Path, default=Path("results/factored_table"))
    parser.add_argument("--hours", type=float, default=4, help="start no run after this many hours")
    parser.add_argument(
        "--seeds", type=int, default=4, help="seeds per method; DoorKey-6x6 uses at least 8"
    )
    options = parser.parse_args()
    options.output_directory.mkdir(parents=True, exist_ok=True)
    deadline = time.time() + 3600 * options.hours
    runs = {options.output_directory / run.file_name: run for run in iter_runs(options.seeds)}
    if options.hours:
        with create_process_pool() as pool:
            futures = [
                pool.submit(train_and_save, run, path, deadline)
                for path, run in runs.items()
                if not path.exists()
            ]
            for future in futures:
                future.result()

    finished_runs = {path: run for path, run in runs.items() if path.exists()}
    results = defaultdict(lambda: defaultdict(dict))
    cpu_seconds = 0
    for path, run in finished_runs.items():
        metrics = json.loads(path.read_text())
        results[run.experiment][run.label][run.seed] = metrics
        cpu_seconds += metrics["seconds"]
    for task in TASKS:
        print(f"{task}\n\n{build_task_table(results[task]).markdown()}")
    for metric, digit_count in ("success_rate", 2), ("step_weighted_reward", 3):
        table = build_protocol_table(results, metric, digit_count)
        print(f"Transfer: {metric}\n\n{table.markdown()}")
    print(
        f"{len(finished_runs)} of {len(runs)} runs finished in {cpu_seconds / 60:.0f} CPU minutes."
    )


if __name__ == "__main__":
    main()
