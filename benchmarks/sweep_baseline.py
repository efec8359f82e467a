"""The α×β sweep as it is usually built, with Ray Tune, OptunaSearch and MLflowLoggerCallback."""

import argparse
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import ray
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.search.optuna import OptunaSearch

from sweeps.alpha_beta import sweep


def train(config: dict, report_every_epoch: bool) -> None:
    from core.bgwm.config import BGWMConfig
    from tests.fixtures.reference_model import ReferenceModel

    model = ReferenceModel(BGWMConfig(**config), seed=0)
    for _, epoch_steps in groupby(model.train_steps(), key=itemgetter(0)):
        _, losses = list(epoch_steps)[-1]
        if report_every_epoch:
            # Tune rejects a report that lacks the objective.
            tune.report(losses | {"selectivity": 0.0})
    tune.report(losses | model.compute_metrics())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variant", choices=["stock", "hand-tuned"])
    parser.add_argument("--trials", type=int, required=True)
    parser.add_argument("--store", type=Path, required=True)
    options = parser.parse_args()
    is_stock = options.variant == "stock"

    ray.init()
    tracking_uri = f"sqlite:///{options.store}/mlflow.db"
    logger = MLflowLoggerCallback(tracking_uri, experiment_name="baseline")
    results = tune.Tuner(
        tune.with_parameters(train, report_every_epoch=is_stock),
        param_space=dict(sweep.space),
        tune_config=tune.TuneConfig(
            metric="selectivity",
            mode="max",
            search_alg=OptunaSearch(),
            num_samples=options.trials,
            reuse_actors=not is_stock,
        ),
        run_config=tune.RunConfig(storage_path=str(options.store / "tune"), callbacks=[logger]),
    ).fit()
    if results.num_errors or len(results) != options.trials:
        raise SystemExit(
            f"Expected {options.trials} successful trials, "
            f"but {len(results)} ran and {results.num_errors} failed."
        )
    first_start_time = min(
        result.metrics["timestamp"] - result.metrics["time_total_s"] for result in results
    )
    (options.store / "first_start_time").write_text(str(first_start_time))


if __name__ == "__main__":
    main()
