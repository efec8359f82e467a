"""Check that `estimated_selectivity` ranks trained models in the same order as `selectivity`."""

import numpy as np
from scipy import stats

from benchmarks.processes import create_process_pool
from benchmarks.surfaces import SURFACES
from benchmarks.tables import print_header, print_row
from core.bgwm.config import BGWMConfig
from core.bgwm.domains import PAPER_DOMAINS

SEEDS = range(3)  # The estimate was designed on seeds 100 and 101, with other configs.
CONFIG_COUNT = 16


def sample_config(space: dict, rng: np.random.RandomState) -> BGWMConfig:
    values = {
        name: value.sample(random_state=rng) if hasattr(value, "sample") else value
        for name, value in space.items()
    }
    return BGWMConfig(**values)


def compare_rankings(domain: str, surface_name: str) -> tuple[float, float]:
    """Return Spearman's ρ over random configs, and the regret of choosing by the estimate."""
    from core.bgwm.train import train

    rng = np.random.RandomState(0)
    space = {**SURFACES[surface_name].space, "domain": domain}
    configs = [sample_config(space, rng) for _ in range(CONFIG_COUNT)]
    results = train([(config, seed) for config in configs for seed in SEEDS])

    def average_over_seeds(metric: str) -> np.ndarray:
        scores = [result.metrics[metric] for result in results]
        return np.reshape(scores, (CONFIG_COUNT, len(SEEDS))).mean(axis=1)

    true_scores = average_over_seeds("selectivity")
    estimates = average_over_seeds("estimated_selectivity")
    regret = true_scores.max() - true_scores[estimates.argmax()]
    return stats.spearmanr(true_scores, estimates).statistic, regret


def main() -> None:
    print_header("Space", *PAPER_DOMAINS)
    with create_process_pool() as pool:
        futures_by_surface = {
            name: [pool.submit(compare_rankings, domain, name) for domain in PAPER_DOMAINS]
            for name in SURFACES
        }
        for name, futures in futures_by_surface.items():
            results = [future.result() for future in futures]
            print_row(name, *(f"{rho:.2f}, regret {regret:.3f}" for rho, regret in results))


if __name__ == "__main__":
    main()
