"""Printing text and tables without interpreting user text as Rich markup."""

import io
import sys

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from analysis.tables import Table


def escape_unencodable_output() -> None:
    """Make stdout escape the characters that its encoding lacks, as stderr does."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A notebook's stream has no `reconfigure`.
        sys.stdout.reconfigure(errors="backslashreplace")


def create_plain_console(stderr: bool = False) -> Console:
    escape_unencodable_output()
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 1000  # Tables in a file or a pipe should not wrap.
    return console


def print_table(table: Table) -> None:
    rich_table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in table.header:
        rich_table.add_column(heading, overflow="fold")
    for row in table.format_rows():
        rich_table.add_row(*row)
    create_plain_console().print(rich_table, soft_wrap=False)
