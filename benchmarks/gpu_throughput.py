"""Measure BGWM models per minute on one GPU, as a population and as plain torch.nn models.

Both are warmed up first, and their times include data generation and scoring. Only `core` and the
tests' reference model are needed.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.tables import print_header, print_row
from core.bgwm.config import BGWMConfig
from core.bgwm.train import train
from tests.fixtures.reference_model import ReferenceModel

SEED_COUNT = 3  # as in a default sweep
BASELINE_MODEL_COUNT = 5


def train_sequentially(model_count: int, device: str) -> None:
    for seed in range(model_count):
        model = ReferenceModel(BGWMConfig(), seed).to(device)
        for _ in model.train_steps(read_losses=False):
            pass
        model.compute_metrics()


def train_as_population(model_count: int, device: str) -> None:
    alphas = np.geomspace(1e-3, 1e2, model_count).tolist()
    members = [(BGWMConfig(alpha=alpha), index % SEED_COUNT) for index, alpha in enumerate(alphas)]
    train(members, device)


def measure_models_per_minute(
    train_models: Callable[[int, str], None], model_count: int, device: str
) -> float:
    train_models(1, device)
    start_time = time.perf_counter()
    train_models(model_count, device)  # Scoring copies the weights to the CPU, which synchronises.
    return 60 * model_count / (time.perf_counter() - start_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--models", type=int, nargs="+", default=[48, 384, 2048])
    options = parser.parse_args()
    device = options.device
    if device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("--device is cuda, but torch.cuda.is_available() is False.")
    torch.set_num_threads(1)
    device_name = torch.cuda.get_device_name() if device == "cuda" else device
    print_header(f"BGWM on {device_name}", "Models per minute", "Speedup")
    baseline_rate = measure_models_per_minute(train_sequentially, BASELINE_MODEL_COUNT, device)
    print_row("One plain model at a time", f"{baseline_rate:,.0f}", "1.0×")
    for model_count in options.models:
        rate = measure_models_per_minute(train_as_population, model_count, device)
        print_row(f"Population of {model_count:,}", f"{rate:,.0f}", f"{rate / baseline_rate:.1f}×")


if __name__ == "__main__":
    main()
