"""Time BGWM under several settings, its scripts at three sizes, and the commands."""

import tempfile
from pathlib import Path

from benchmarks.tables import print_header, print_row
from benchmarks.timings import (
    COMMANDS,
    SIZES,
    build_size_options,
    print_script_row,
    print_settings_table,
    time_command,
)

SHORT_TRAINING = "--set epochs=4"
SETTINGS = "", "latent_size=32", "trajectories=800"
SCRIPTS = "bgwm_joint", "latent_size", "ablation", "transfer", "bgwm_plus", "bgwm_plus_ablation"


def print_tables(root_directory: Path) -> None:
    print_settings_table(root_directory, "bgwm", SETTINGS, "alpha_beta --trials 4")

    print()
    print_header("Script", *SIZES)
    small, default, ten_times = build_size_options("alpha_beta", SHORT_TRAINING)
    # Only alpha_beta trains at full length at the largest size.
    ten_times = ten_times.removesuffix(SHORT_TRAINING)
    print_script_row(root_directory, "alpha_beta", [small, default, ten_times])
    for script in SCRIPTS:
        print_script_row(root_directory, script, build_size_options(script, SHORT_TRAINING))
    paper_options = [f"--seeds 2 {SHORT_TRAINING}", "", f"--seeds 100 {SHORT_TRAINING}"]
    print_script_row(root_directory, "paper", paper_options)

    print()
    print_header("Size of the `alpha_beta` store", *(f"`{command}`" for command in COMMANDS))
    for size in SIZES:
        store_directory = root_directory / "alpha_beta" / size
        durations = [time_command(command, "alpha_beta", store_directory) for command in COMMANDS]
        print_row(size, *(f"{seconds:.1f}" for seconds in durations))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        print_tables(Path(directory))
