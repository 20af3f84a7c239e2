"""Writing to the terminal. Results go to standard output, and all else to standard error."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

lazy from rich.box import SIMPLE_HEAD
lazy from rich.cells import cell_len, set_cell_size
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
lazy from rich.table import Table


def _console(*, stderr: bool = False) -> Console:
    # A pipe or a log gets whole lines.
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 1000
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def _without_controls(text: str) -> str:
    """A level's name must not be able to move the cursor."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


def say(text: str = "", style: str | None = None, *, stderr: bool = False) -> None:
    stream = sys.stderr if stderr else sys.stdout
    if stream.isatty():
        _console(stderr=stderr).print(_without_controls(text), style=style)
    else:
        print(_without_controls(text), file=stream, flush=True)


def note(text: str) -> None:
    say(text, "dim", stderr=True)


def complain(text: str) -> None:
    say(text, "red", stderr=True)


def grid(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns that are blank throughout are left out."""
    cells = [[_without_controls(cell) for cell in row] for row in rows]
    if not cells:
        return
    used = [index for index in range(len(header)) if any(row[index] for row in cells)]
    lines = [[row[index] for index in used] for row in (header, *cells)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    say(title, "bold")
    if (width := sum(widths) + 2 * len(widths) - 2) > _console().width:
        _console().print(_folded(*lines))
    else:  # Rich would take seconds over a long history
        first, *others = (
            "  ".join(map(set_cell_size, line, widths, strict=True)) for line in lines
        )
        say(first, "bold")
        print("\u2500" * width, *others, sep="\n")
    say()


def _folded(header: Sequence[str], *rows: Sequence[str]) -> Table:
    table = Table(box=SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _progress() -> Progress:
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    return Progress(*columns, console=_console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def working(description: str) -> Iterator[None]:
    """A moving bar, at a terminal only, for work of unknown length such as one query."""
    if not sys.stderr.isatty():
        yield
        return
    with _progress() as progress:
        progress.add_task(_without_controls(description), total=None)
        yield


def tracked[T](items: Sequence[T], description: str) -> Iterator[T]:
    if not sys.stderr.isatty():
        yield from items
        return
    with _progress() as progress:
        yield from progress.track(items, description=description)
