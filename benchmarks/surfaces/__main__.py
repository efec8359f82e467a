"""Retrain the named surfaces, or all of them, which takes about 25 minutes on two cores."""

import argparse
from concurrent.futures import Executor
from itertools import batched

import pandas as pd

from benchmarks.processes import create_process_pool
from benchmarks.surfaces import SEEDS, SURFACES, Surface
from benchmarks.surfaces.training import compute_selectivities

POINTS_PER_JOB = 48


def write_surface(surface: Surface, pool: Executor) -> None:
    points = surface.list_points()
    configs = [{**surface.space, **point} for point in points]
    batches = batched(configs, POINTS_PER_JOB, strict=False)
    rows = [row for batch_rows in pool.map(compute_selectivities, batches) for row in batch_rows]
    scores = pd.DataFrame(rows, columns=[f"seed_{seed}" for seed in SEEDS])
    pd.DataFrame(points).join(scores).to_csv(surface.path, index=False, float_format="%.4g")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(SURFACES))
    names = parser.parse_args().names or SURFACES
    with create_process_pool() as pool:
        for name in names:
            write_surface(SURFACES[name], pool)


if __name__ == "__main__":
    main()
