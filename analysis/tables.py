"""Formats tables as Markdown, CSV and LaTeX, with user-supplied text escaped in each."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TextIO

LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # `\\` would parse these options
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "−": "$-$",
        "²": "$^2$",
        "\n": " ",
    }
)


class Interval(NamedTuple):
    """A point estimate and the bounds of its 95% interval."""

    estimate: float
    low: float
    high: float

    @property
    def has_width(self) -> bool:
        """False with one seed, or with no variation between seeds. No interval is shown then."""
        return self.low < self.high

    def multiply_by(self, factor: float) -> Interval:
        """Return the interval multiplied by `factor`, which may be negative."""
        return Interval(self.estimate * factor, *sorted([self.low * factor, self.high * factor]))


def format_number(value: float, digit_count: int = 3) -> str:
    if not math.isfinite(value):
        return "n/a"
    return (
        f"{value:.0f}" if 10**digit_count <= abs(value) < 1e7 else f"{value + 0.0:.{digit_count}g}"
    )


def format_cell(value: Any) -> str:
    if isinstance(value, Interval):
        if not value.has_width:
            return format_number(value.estimate)
        # Use enough digits to distinguish the bounds.
        width = value.high - value.low
        magnitude = max(abs(value.low), abs(value.high))
        digit_count = (
            max(3, math.ceil(math.log10(magnitude / width)) + 1) if width > 1e-7 * magnitude else 3
        )
        estimate, low, high = (format_number(part, digit_count) for part in value)
        return f"{estimate} [{low}, {high}]"
    if isinstance(value, float):
        return format_number(value, 4)
    return "" if value is None else str(value)


def escape_markdown(value: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", value).replace("\n", " ")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def escape_formula(value: Any) -> Any:
        is_formula = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
        return f"'{value}" if is_formula else value

    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(escape_formula, header))
    writer.writerows(map(escape_formula, row) for row in rows)


@dataclass(frozen=True)
class Table:
    """A table of results that can be formatted as Markdown, CSV or LaTeX."""

    header: list[str]
    rows: list[list[Any]]  # each cell is a string, a number, an Interval or None

    def format_rows(self) -> list[list[str]]:
        return [[format_cell(value) for value in row] for row in self.rows]

    def save_files(self, output_directory: Path, stem: str) -> None:
        """Write `stem`.md, `stem`.csv and `stem`.tex to `output_directory`."""
        for suffix, content in ("md", self.markdown()), ("csv", self.csv()), ("tex", self.latex()):
            (output_directory / f"{stem}.{suffix}").write_text(content, encoding="utf-8")

    def markdown(self) -> str:
        """Format the table as Markdown.

        Returns:
            A pipe table with rounded numbers.
        """
        lines = [[*map(escape_markdown, row)] for row in [self.header, *self.format_rows()]]
        lines.insert(1, ["---"] * len(self.header))
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def latex(self) -> str:
        """Format the table as LaTeX.

        Returns:
            A `tabular` environment with rounded numbers. It requires the booktabs package.
        """
        header, *rows = (
            " & ".join(value.translate(LATEX_ESCAPES) for value in row) + r" \\"
            for row in [self.header, *self.format_rows()]
        )
        opening = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        lines = [opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
        return "\n".join(lines) + "\n"

    def csv(self) -> str:
        """Format the table as CSV.

        Returns:
            CSV text at full precision. An interval takes three columns: estimate, low and high.
        """
        header: list[str] = []
        rows: list[list[Any]] = [[] for _ in self.rows]
        for index, name in enumerate(self.header):
            has_intervals = any(isinstance(row[index], Interval) for row in self.rows)
            header += [name, f"{name} low", f"{name} high"] if has_intervals else [name]
            for cells, row in zip(rows, self.rows, strict=True):
                value = row[index]
                if isinstance(value, Interval) and value.low == value.high:
                    value = value.estimate
                if isinstance(value, Interval):
                    cells += value
                else:
                    cells += [value, None, None] if has_intervals else [value]
        file = io.StringIO()
        write_csv(file, header, rows)
        return file.getvalue()
