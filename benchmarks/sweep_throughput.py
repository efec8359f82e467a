"""Measure models per minute, from launch to exit, for latentsweep and two Ray Tune baselines.

All three train the same paper-sized BGWM models. The baselines start Ray and MLflow with their
default settings, which contact external hosts. `make benchmark` runs this without network access.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from torch.utils.flop_counter import FlopCounterMode

from benchmarks.arithmetic import measure_peak_flops
from benchmarks.processes import ROOT, Measurement, measure_command
from benchmarks.tables import print_header, print_row
from core.bgwm.config import BGWMConfig
from sweeps.engine.storage.snapshot import read_sweep
from sweeps.engine.storage.store import Store
from tests.fixtures.reference_model import ReferenceModel

SEED_COUNT = 3
DEFAULT_MODEL_COUNTS = {"stock": 12, "hand-tuned": 96, "latentsweep": 384}


class SweepTiming(NamedTuple):
    measurement: Measurement
    startup_seconds: float  # until the first training started
    training_seconds: float | None = None  # summed over the workers; None for a baseline


def time_latentsweep(model_count: int, store_directory: Path) -> SweepTiming:
    # Confirmation is off because the baselines have none. The report is still written and timed.
    options = [
        "--confirm-seeds=0",
        f"--seeds={SEED_COUNT}",
        f"--trials={model_count // SEED_COUNT}",
    ]
    command = [sys.executable, str(ROOT / "sweeps/alpha_beta.py"), *options]
    measurement = measure_command(command, store_directory)
    _, records = read_sweep(Store(store_directory).get_directory("alpha_beta"))
    assert sum(len(record.seeds) for record in records if record.state == "complete") == model_count
    first_start_time = min(record.started for record in records)
    # The trials of one population have the same interval, which the set counts once.
    intervals = {(record.started, record.finished) for record in records}
    training_seconds = sum(end - start for start, end in intervals)
    return SweepTiming(measurement, first_start_time - measurement.launch_time, training_seconds)


def time_baseline(variant: str, model_count: int, store_directory: Path) -> SweepTiming:
    options = [variant, f"--trials={model_count}", f"--store={store_directory}"]
    command = [sys.executable, "-m", "benchmarks.sweep_baseline", *options]
    measurement = measure_command(command, store_directory)
    first_start_time = float((store_directory / "first_start_time").read_text())
    return SweepTiming(measurement, first_start_time - measurement.launch_time)


def time_variant(variant: str, model_count: int) -> SweepTiming:
    with tempfile.TemporaryDirectory() as directory:
        if variant == "latentsweep":
            return time_latentsweep(model_count, Path(directory))
        return time_baseline(variant, model_count, Path(directory))


def estimate_matmul_seconds() -> float:
    """Return the time that one plain model's matrix products take at one core's peak FLOPS."""
    with FlopCounterMode(display=False) as counter:
        list(ReferenceModel(BGWMConfig(epochs=1), seed=0).train_steps())
    return counter.get_total_flops() * BGWMConfig().epochs / measure_peak_flops()


def print_throughput_table(timings: dict[str, SweepTiming], model_counts: dict[str, int]) -> None:
    rates = {
        variant: 60 * model_counts[variant] / timing.measurement.seconds
        for variant, timing in timings.items()
    }
    print_header(
        "",
        "Models",
        "Total seconds",
        "Start-up seconds",
        "Models per minute",
        "latentsweep's speedup",
        "Peak memory (GB)",
    )
    for variant, timing in timings.items():
        print_row(
            variant,
            model_counts[variant],
            f"{timing.measurement.seconds:.1f}",
            f"{timing.startup_seconds:.1f}",
            f"{rates[variant]:.1f}",
            f"{rates['latentsweep'] / rates[variant]:.1f}×",
            f"{timing.measurement.peak_gigabytes:.1f}",
        )


def print_breakdown_table(timing: SweepTiming, model_count: int) -> None:
    # All of these times are summed over the cores.
    core_count = len(os.sched_getaffinity(0))
    total_seconds = core_count * timing.measurement.seconds
    startup_seconds = core_count * timing.startup_seconds
    matmul_seconds = model_count * estimate_matmul_seconds()
    idle_seconds = total_seconds - startup_seconds - timing.training_seconds
    parts = {
        "Matrix products at peak FLOPS": matmul_seconds,
        "Other training and scoring": timing.training_seconds - matmul_seconds,
        "Start-up": startup_seconds,
        "Waiting for the driver, and the report": idle_seconds,
    }
    print_header("Part", *parts)
    fractions = [f"{seconds / total_seconds:.0%}" for seconds in parts.values()]
    print_row("Fraction of the time", *fractions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for variant, model_count in DEFAULT_MODEL_COUNTS.items():
        parser.add_argument(
            f"--{variant}", dest=variant, type=int, default=model_count, help="number of models"
        )
    model_counts = vars(parser.parse_args())
    timings = {variant: time_variant(variant, count) for variant, count in model_counts.items()}
    print_throughput_table(timings, model_counts)
    print()
    print_breakdown_table(timings["latentsweep"], model_counts["latentsweep"])


if __name__ == "__main__":
    main()
