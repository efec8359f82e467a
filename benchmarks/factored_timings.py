"""Time the factored methods under several settings, and their scripts at three sizes."""

import tempfile
from pathlib import Path

from benchmarks.tables import print_header
from benchmarks.timings import SIZES, build_size_options, print_script_row, print_settings_table

SHORT_TRAINING = "--set steps=4096 --set transfer_steps=4096"
SETTINGS = [
    "steps=20000",
    "steps=20000 env=FourRooms",
    "steps=20000 env=KeyCorridorS3R2",
    "steps=4000 encoder=impala",
]
SCRIPTS = "mask_sparsity", "covik", "factored_ablation", "compositionality"


def print_tables(root_directory: Path) -> None:
    print_settings_table(root_directory, "factored", SETTINGS, "covik --trials 2 --seeds 1")
    print()
    print_header("Script", *SIZES)
    for script in SCRIPTS:
        print_script_row(root_directory, script, build_size_options(script, SHORT_TRAINING))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        print_tables(Path(directory))
