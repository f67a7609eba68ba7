"""Tables of text, which the terminal and the page both show."""

import sys
from dataclasses import dataclass, field

import rich.table
from rich import box
from rich.console import Console, JustifyMethod
from rich.text import Text


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    columns: list[str]
    numeric: range
    """The columns that are set flush right."""
    rows: list[list[str]]
    shares: list[float] = field(default_factory=list)
    """For the page's bars: each row's part of the whole."""


def duration(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if nanoseconds >= size * 0.9995:
            value = nanoseconds / size
            return f"{value:.{2 if value < 9.995 else 1 if value < 99.95 else 0}f} {unit}"
    return f"{nanoseconds:.0f} ns"


def size(count: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >> shift:
            return f"{count / 2**shift:.1f} {unit}"
    return f"{count} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def visible(text: str) -> str:
    """A file's text must not steer the terminal, or break a line of another format."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def for_stdout(text: str) -> str:
    """Also escapes what the encoding of standard output lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    return visible(text).encode(encoding, "backslashreplace").decode(encoding)


def terminal() -> Console:
    """Reads no markup in what it prints. For a file or a pipe, it does not fold lines."""
    width = None if sys.stdout.isatty() else 10_000
    return Console(highlight=False, markup=False, emoji=False, width=width)


def show(console: Console, table: Table, most_rows: int | None = None) -> None:
    shown = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False)
    for position, column in enumerate(table.columns):
        numeric = position in table.numeric
        justify: JustifyMethod = "right" if numeric else "left"
        shown.add_column(column, justify=justify, no_wrap=numeric, overflow="fold")
    for row in table.rows[:most_rows]:
        shown.add_row(*(Text(for_stdout(cell)) for cell in row))
    console.print()
    console.print(Text(table.title, "bold"))
    if table.note:
        console.print(Text(table.note, "dim"))
    console.print(shown)
    if left_out := len(table.rows) - len(shown.rows):
        console.print(Text(f" and {left_out:,} more", "dim"))
