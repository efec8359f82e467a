"""Reproduces the BGWM paper's tables and figures from sweeps, and tests each of its claims."""

from pathlib import Path

from analysis.output_directory import is_foreign_directory, update_output_directory
from analysis.paper.claims import build_claims_table
from analysis.paper.figures import draw_plots
from analysis.paper.runs import Experiments, Runs
from analysis.paper.tables import build_tables

__all__ = ["Experiments", "Runs", "is_foreign_paper_directory", "write_paper"]

PAGE_FILE = "paper.md"
HEADING = "# The BGWM paper, rerun\n"


def is_foreign_paper_directory(directory: Path) -> bool:
    """Return whether `directory` holds user files, such as the sources of a paper."""
    page = directory / PAGE_FILE  # older releases left no other marker
    is_generated = page.is_file() and page.read_bytes().startswith(HEADING.encode())
    return not is_generated and is_foreign_directory(directory)


def write_paper(experiments: Experiments, output_directory: Path) -> Path:
    """Write paper.md, with each table and figure beside it in the formats of a report."""
    with update_output_directory(output_directory) as staging:
        _write_files(experiments, staging)
    return output_directory / PAGE_FILE


def _write_files(experiments: Experiments, output_directory: Path) -> None:
    parts = [
        HEADING,
        "± is the standard deviation over seeds, and brackets hold a 95% interval.\n",
    ]
    for name, title, table in [
        ("claims", "Claims", build_claims_table(experiments)),
        *build_tables(experiments),
    ]:
        table.save_files(output_directory, name)
        parts += f"## {title}\n", table.markdown()
    for plot in draw_plots(experiments):
        plot.save_files(output_directory)
        parts += f"## {plot.caption}\n", f"![{plot.caption}]({plot.name}.png)\n"
    (output_directory / PAGE_FILE).write_text("\n".join(parts), encoding="utf-8")
