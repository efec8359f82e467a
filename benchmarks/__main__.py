"""Run the named benchmarks, or all CPU benchmarks, and rewrite their tables in docs/results/."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.processes import ROOT

RESULTS_DIRECTORY = ROOT / "docs" / "results"
# A benchmark's output goes between two comment lines that contain the name of its module.
MARKED_TABLE = re.compile(
    r"^<!-- (?P<name>\w+) -->\n(?P<table>.*?)^<!-- (?P=name) -->$", re.DOTALL | re.MULTILINE
)


def find_pages() -> dict[str, Path]:
    """Return the page that holds each benchmark's table, by benchmark name."""
    return {
        match["name"]: page
        for page in sorted(RESULTS_DIRECTORY.glob("*.md"))
        for match in MARKED_TABLE.finditer(page.read_text())
    }


def run_benchmark(name: str) -> str:
    """Run the module `benchmarks.<name>`, echo its standard output and return that output."""
    command = [sys.executable, "-u", "-m", f"benchmarks.{name}"]
    lines = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    if process.returncode:
        sys.exit(f"Benchmark {name} exited with code {process.returncode}. Its table is unchanged.")
    return "".join(lines)


def replace_table(page: Path, name: str, table: str) -> None:
    text = page.read_text()
    match = next(match for match in MARKED_TABLE.finditer(text) if match["name"] == name)
    start, end = match.span("table")
    page.write_text(f"{text[:start]}\n{table}\n{text[end:]}")


def main() -> None:
    pages = find_pages()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(pages))
    # The GPU benchmarks need a different machine, so they run only when they are named.
    names = parser.parse_args().names or [name for name in pages if not name.startswith("gpu_")]
    if unknown_names := [name for name in names if name not in pages]:
        parser.error(
            f"Unknown benchmark: {', '.join(unknown_names)}. Choose from {', '.join(pages)}."
        )
    for name in names:
        print(f"{name} ...", flush=True)
        replace_table(pages[name], name, run_benchmark(name))


if __name__ == "__main__":
    main()
