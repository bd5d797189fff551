"""Tables and CSV for a terminal. Users' text is never read as markup, escapes or formulas."""

import csv
import re
import sys
from collections.abc import Iterable, Sequence
from itertools import chain

from truerate.report.tables import Table, cell

_FORMULA = re.compile(r"[=+\-@\t\r]")


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def print_table(table: Table) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid

    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    numeric = table.numeric_columns
    for column, name in enumerate(table.header):
        grid.add_column(
            printable(name),
            justify="right" if column in numeric else "left",
            overflow="fold",
        )
    for row in table.rows:
        grid.add_row(*(printable(cell(value)) for value in row))
    width = None if sys.stdout.isatty() else 1000  # a pipe has no edge to wrap at
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    if table.title:
        console.print(printable(table.title), style="bold")
    console.print(grid, printable(table.note))


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Put an apostrophe before text that a spreadsheet would run."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for row in chain([header], rows):
        writer.writerow(f"'{v}" if isinstance(v, str) and _FORMULA.match(v) else v for v in row)
