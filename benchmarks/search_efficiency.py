"""Measure each sampler's regret on response surfaces tabulated from real trainings.

A search observes the mean of three of a surface's five seeds. Its incumbent is the trial with the
best observed score. The regret is the surface's best score minus the incumbent's true score, where
both are means over all five seeds.
"""

import argparse
import heapq
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import optuna
from ray.tune.search.optuna import OptunaSearch

from benchmarks.processes import create_process_pool
from benchmarks.surfaces import SEEDS, SURFACES, Surface
from benchmarks.tables import print_header, print_row
from core.bgwm.config import MEMBERS_AT_ONCE
from sweeps import Sweep
from sweeps.engine.execution.batch_sizer import BatchSizer
from sweeps.engine.search.samplers import SAMPLERS
from sweeps.engine.search.suggester import ParameterSuggester
from sweeps.planning import make_plan

WORKER_COUNT = 2
TRIAL_SECONDS = 1.05  # for three paper-sized models on one core, from `sweep_throughput`
BASELINE = "stock OptunaSearch"
BASELINE_TRIAL_COUNT = 100
BUDGET_TRIAL_COUNT = 50  # the budget at which the samplers' regrets are compared
SEARCH_SEED_COUNT = 3
SEED_SUBSETS = list(itertools.combinations(SEEDS, SEARCH_SEED_COUNT))

type Point = dict[str, float]


class FinishedTrial(NamedTuple):
    point: Point
    observed_score: float
    finish_time: float  # in simulated seconds
    sampler_seconds: float  # the sampler's cumulative CPU time


@dataclass(frozen=True)
class SearchResult:
    incumbent_scores: np.ndarray  # [trial]: the incumbent's true score after each finished trial
    finish_times: np.ndarray  # [trial]
    sampler_seconds: float


class BaselineSearcher:
    """Ray Tune's OptunaSearch, from which each worker requests one trial at a time."""

    def __init__(self, surface: Surface, seed: int) -> None:
        space = {name: surface.space[name] for name in surface.node_counts}
        self._searcher = OptunaSearch(metric="score", mode="max", seed=seed)
        self._searcher.set_search_properties(None, None, space)
        self._trial_numbers = iter(range(BASELINE_TRIAL_COUNT))

    def ask(self) -> dict[int, Point]:
        number = next(self._trial_numbers, None)
        return {} if number is None else {number: self._searcher.suggest(str(number))}

    def tell(self, scores: dict[int, float]) -> None:
        for number, score in scores.items():
            self._searcher.on_trial_complete(str(number), {"score": score})


class EngineSearcher:
    """The engine's parameter suggester, with the population sizes of a default sweep."""

    def __init__(self, surface: Surface, seed: int, sampler: str) -> None:
        plan = make_plan(Sweep(name="s", trainable="bgwm", space=surface.space, sampler=sampler))
        storage = optuna.storages.InMemoryStorage()
        self._study = optuna.create_study(storage=storage, direction="maximize")
        self._suggester = ParameterSuggester(
            self._study, storage, plan.description, sampler, seed=seed
        )
        self._remaining_count = plan.trials
        self._running_count = 0
        adaptive = self._suggester.is_adaptive_within(plan.trials)
        self._batch_sizer = BatchSizer(
            WORKER_COUNT, MEMBERS_AT_ONCE["cpu"], SEARCH_SEED_COUNT, plan.trials, adaptive
        )

    def ask(self) -> dict[int, Point]:
        unfinished_count = self._remaining_count + self._running_count
        batch_size = min(
            self._remaining_count, self._batch_sizer.choose_population_size(unfinished_count)
        )
        population = {}
        for _ in range(batch_size):
            number = self._study.ask().number
            population[number] = self._suggester.suggest_params(number)
        self._remaining_count -= batch_size
        self._running_count += batch_size
        return population

    def tell(self, scores: dict[int, float]) -> None:
        self._running_count -= len(scores)
        self._batch_sizer.record_duration(1, TRIAL_SECONDS)
        for number, score in scores.items():
            trial = optuna.Trial(self._study, number)
            trial.set_constraint("failed", 0.0)  # as TrialManager does
            self._study.tell(trial, score)


def simulate_search(
    searcher: BaselineSearcher | EngineSearcher, objective: Callable[[Point], float]
) -> Iterator[FinishedTrial]:
    """Yield the trials in the order that they finish. A worker is idle while the sampler runs."""
    # A heap of each worker's finish time, index and population.
    events: list[tuple[float, int, dict[int, Point]]] = [
        (0, worker_index, {}) for worker_index in range(WORKER_COUNT)
    ]
    sampler_seconds = 0.0
    while events:
        now, worker_index, finished_points = heapq.heappop(events)
        scores = {number: objective(point) for number, point in finished_points.items()}
        for number, point in finished_points.items():
            yield FinishedTrial(point, scores[number], now, sampler_seconds)
        start_time = time.process_time()
        if scores:
            searcher.tell(scores)
        population = searcher.ask()
        idle_seconds = time.process_time() - start_time
        sampler_seconds += idle_seconds
        if population:
            finish_time = now + idle_seconds + TRIAL_SECONDS * len(population)
            heapq.heappush(events, (finish_time, worker_index, population))


def run_searches(surface_name: str, sampler: str, repeat_count: int) -> list[SearchResult]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    surface = SURFACES[surface_name]
    results = []
    for seed in range(repeat_count):
        searcher = (
            BaselineSearcher(surface, seed)
            if sampler == BASELINE
            else EngineSearcher(surface, seed, sampler)
        )
        objective = partial(surface.interpolate_score, seeds=SEED_SUBSETS[seed % len(SEED_SUBSETS)])
        trials = list(simulate_search(searcher, objective))
        incumbents = itertools.accumulate(
            trials, partial(max, key=lambda trial: trial.observed_score)
        )
        results.append(
            SearchResult(
                np.array([surface.interpolate_score(trial.point) for trial in incumbents]),
                np.array([trial.finish_time for trial in trials]),
                trials[-1].sampler_seconds,
            )
        )
    return results


def format_mean_and_error(values: Sequence[float] | np.ndarray) -> str:
    return f"{np.mean(values):.4f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.4f}"


def format_cells(
    surface: Surface, results: list[SearchResult], baseline_results: list[SearchResult]
) -> list[str]:
    best_score = surface.scores.mean(axis=-1).max()
    baseline_score = np.mean([result.incumbent_scores[-1] for result in baseline_results])
    scores = np.array([result.incumbent_scores for result in results])  # [repeat, trial]
    regrets = best_score - scores
    trial_count = scores.shape[1]
    matching_indices = np.flatnonzero(scores.mean(axis=0) >= baseline_score - 1e-12)
    deadline = BUDGET_TRIAL_COUNT * TRIAL_SECONDS / WORKER_COUNT
    deadline_regrets = [
        best_score - result.incumbent_scores[result.finish_times <= deadline][-1]
        for result in results
    ]
    sampler_seconds = np.mean([result.sampler_seconds for result in results])
    return [
        f"{matching_indices[0] + 1}" if len(matching_indices) else f"over {trial_count}",
        format_mean_and_error(regrets[:, BUDGET_TRIAL_COUNT - 1]),
        format_mean_and_error(deadline_regrets),
        f"{format_mean_and_error(regrets[:, -1])} ({trial_count})",
        f"{1000 * sampler_seconds / trial_count:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--surfaces", nargs="+", default=list(SURFACES), choices=SURFACES)
    # At these trial counts, `auto` is the same as `gp`.
    default_samplers = [
        name for name, spec in SAMPLERS.items() if name != "gp" and not spec.is_grid
    ]
    parser.add_argument("--samplers", nargs="+", default=default_samplers, choices=SAMPLERS)
    options = parser.parse_args()
    print_header(
        "Surface",
        "Sampler",
        "Trials to match the baseline",
        f"Regret at {BUDGET_TRIAL_COUNT} trials",
        "Regret at equal time",
        "Final regret (trials)",
        "Sampler ms per trial",
    )
    cases = itertools.product(options.surfaces, [BASELINE, *options.samplers])
    with create_process_pool() as pool:
        futures = {case: pool.submit(run_searches, *case, options.repeats) for case in cases}
        for (surface_name, sampler), future in futures.items():
            baseline_results = futures[surface_name, BASELINE].result()
            cells = format_cells(SURFACES[surface_name], future.result(), baseline_results)
            print_row(surface_name, sampler, *cells)


if __name__ == "__main__":
    main()
