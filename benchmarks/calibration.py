"""Measure the coverage and error rates of the analysis on simulated sweeps with known answers."""

import argparse

import numpy as np

from tests.fixtures import known_answers
from tests.fixtures.calibration import (
    measure_ablation_rates,
    measure_confirmation_rates,
    measure_sensitivity_rates,
)

TRUE_MEANS = {
    "pure noise": np.zeros(32),
    "close race": np.linspace(0, 1, 32),
    "one clear winner": np.append(np.zeros(31), 3),
}
# The label, the simulated sweep and its trial count.
SENSITIVITY_CASES = [
    ("Ishigami", known_answers.create_ishigami_sweep, 64),
    ("Ishigami", known_answers.create_ishigami_sweep, 200),
    ("seed effects", known_answers.create_correlated_noise_sweep, 64),
    ("diverging loss", known_answers.create_exploding_sweep, 64),
]


def print_rates(label: str, rates: dict[str, float]) -> None:
    formatted_rates = ", ".join(f"{name} {rate:.3f}" for name, rate in rates.items())
    print(f"{label:44}", formatted_rates, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--repeats",
        type=int,
        default=100,
        help="sweeps per sensitivity case; the other cases run ten times as many",
    )
    repeat_count = parser.parse_args().repeats
    for label, true_means in TRUE_MEANS.items():
        print_rates(label, measure_confirmation_rates(true_means, 10 * repeat_count))
    rates = measure_confirmation_rates(TRUE_MEANS["pure noise"], 10 * repeat_count, False)
    print_rates("pure noise, no defaults", rates)
    for seed_count, stratum_count in (3, 3), (5, 1), (10, 3):
        rates = measure_ablation_rates(seed_count, stratum_count, 10 * repeat_count)
        print_rates(f"ablation, {seed_count} seeds × {stratum_count} strata", rates)
    for sampler in "random", "auto", "tpe", "stock tpe":
        for label, simulate_sweep, trial_count in SENSITIVITY_CASES:
            rates = measure_sensitivity_rates(
                simulate_sweep, repeat_count, trial_count=trial_count, sampler=sampler
            )
            print_rates(f"{label}, {trial_count} trials, {sampler}", rates)


if __name__ == "__main__":
    main()
