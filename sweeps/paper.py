"""Run every experiment of the BGWM paper, and compare the results with its tables and figures."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from ray import tune
from typer import Option

from sweeps import Sweep, ablation, bgwm_plus_ablation, latent_size, transfer
from sweeps.cli.common import SetOption, StoreOption, TrackingOption, create_app, exit_cleanly
from trainables.errors import BadInput
from trainables.inputs import parse_assignments

app = create_app()


def _create_grid_sweep(field: str, values: list[float]) -> Sweep:
    space = {"domain": "grid", field: tune.grid_search(values)}
    return Sweep(name=field, trainable="bgwm", space=space, maximize="selectivity")


EXPERIMENTS = {
    "methods": [ablation.sweep, bgwm_plus_ablation.sweep],
    "transfer": [transfer.sweep],
    "latent_size": [latent_size.sweep],
    "alpha": [_create_grid_sweep("alpha", [0.1, 0.3, 1, 3, 10])],
    "beta": [_create_grid_sweep("beta", [0.001, 0.003, 0.01, 0.03, 0.1])],
}


@app.command(help=__doc__)
def main(
    seeds: Annotated[int, Option(min=2, help="Seeds per config.")] = 10,
    sets: SetOption = None,
    store: StoreOption = Path(),
    tracking_uri: TrackingOption = None,
) -> None:
    with exit_cleanly():
        from analysis.paper import Experiments, Runs, is_foreign_paper_directory, write_paper
        from sweeps.engine.driver import run_sweep
        from sweeps.engine.execution.ray_session import RaySession
        from sweeps.engine.plan import Plan
        from sweeps.planning.builder import make_plan

        def plan_experiment(sweep: Sweep) -> Plan:
            paper_sweep = replace(sweep, name=f"paper_{sweep.name}", seeds=seeds, confirm_seeds=0)
            plan = make_plan(paper_sweep, sets or ())
            assignments = parse_assignments(sets or (), plan.trainer.fields or (), "--set")
            if conflicts := sweep.space.keys() & assignments:
                raise BadInput(
                    f"--set cannot change {', '.join(conflicts)}, which the experiments set."
                )
            return plan

        output_directory = store.expanduser() / "paper"
        if is_foreign_paper_directory(output_directory):
            raise BadInput(
                f"{output_directory} exists, and latentsweep did not write it. "
                "Move it, or choose another --store."
            )
        plans = {
            name: [plan_experiment(sweep) for sweep in sweeps]
            for name, sweeps in EXPERIMENTS.items()
        }
        runs = {}
        with RaySession(local=False) as session:
            for name, group in plans.items():
                results = [run_sweep(plan, store, tracking_uri, session) for plan in group]
                records = [record for result in results for record in result.records]
                if any(record.state != "complete" for record in records):
                    typer.echo("The tables need every trial, and some have failed.", err=True)
                    raise typer.Exit(1)
                runs[name] = Runs(*results)
        page_path = write_paper(Experiments(**runs), output_directory)
    print(f"\nThe paper's claims, tables and figures: {page_path}")


if __name__ == "__main__":
    app()
