"""Measure how well each interpretation of the paper's bisimulation loss fits its Tables 1-3."""

import numpy as np
import torch

from analysis.paper.published import DOMAINS, TABLES_1_TO_3, parse_mean
from benchmarks.tables import print_header, print_row
from core.bgwm.config import BGWMConfig
from core.bgwm.train import train

SEEDS = range(10)  # The domains were calibrated on seeds 100-105.
# smooth_l1(x / 0.1) = 10 smooth_l1(x, beta=0.1), so dividing the distances equals alpha=10.
INTERPRETATIONS = {
    "delta = 0.1, observed rewards": {"target_reward": "observed"},
    "delta = 0.1, predicted rewards": {"target_reward": "predicted"},
    "distances / 0.1, observed rewards": {"target_reward": "observed", "alpha": 10},
    "distances / 0.1, predicted rewards": {"target_reward": "predicted", "alpha": 10},
}


def compute_mean_metrics(config: BGWMConfig) -> np.ndarray:
    """Return the mean over SEEDS of each metric in TABLES_1_TO_3, with shape [metric]."""
    results = train([(config, seed) for seed in SEEDS])
    return np.mean([[result.metrics[name] for name in TABLES_1_TO_3] for result in results], axis=0)


def main() -> None:
    torch.set_num_threads(1)
    published = np.transpose(  # [domain, metric]
        [[parse_mean(cell) for cell in table["bgwm"]] for table in TABLES_1_TO_3.values()]
    )
    print("Mean absolute error against the paper's BGWM rows\n")
    print_header("interpretation", *TABLES_1_TO_3)
    for label, settings in INTERPRETATIONS.items():
        configs = [BGWMConfig(domain=domain, **settings) for domain in DOMAINS]
        measured = np.array([compute_mean_metrics(config) for config in configs])
        errors = np.abs(measured - published).mean(axis=0)
        print_row(label, *(f"{error:.2f}" for error in errors))


if __name__ == "__main__":
    main()
