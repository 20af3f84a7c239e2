"""Delimited text as it is exported: any delimiter, a title above it, a footer below."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from monitor.sources.embedded import quoted
from monitor.sources.relation import folded
from monitor.sources.text_files import GZIP, Text, begins_with, unpacked
from monitor.sources.watch import Watch

DELIMITERS = ",;\t|"
_HEAD_BYTES = 1 << 18
_HEAD_ROWS = 200
# What query tools print under a result or under its header.
_FOOTER = (
    r"(?i)^\s*(\(?\d[\d,.]* rows?( affected| selected)?\)?\.?|completion time:.*|[-+= ]+|\x1a)\s*$"
)


@dataclass(frozen=True)
class Layout:
    delimiter: str
    skip: int  # rows above the header
    header: tuple[str, ...]
    is_ragged: bool  # blanks at the end of a row are left off
    is_gzip: bool
    has_open_quotes: bool

    def view(self, files: str, positions: Sequence[int]) -> str:
        """All as text, since a type guessed from the first rows can round the later ones."""
        width = len(self.header)
        fields = ", ".join(f"f{n}: 'VARCHAR'" for n in range(width + 1))
        # With a NULL string that never occurs, NULL marks a field that the row does not have.
        reading = (
            f"read_csv({files}, auto_detect = false, header = false, skip = {self.skip}, "
            f"delim = {quoted(self.delimiter)}, quote = '\"', escape = '\"', columns = {{{fields}}}, "
            "null_padding = true, strict_mode = false, nullstr = chr(1), hive_partitioning = false, "
            f"compression = {quoted('gzip' if self.is_gzip else 'none')}, parallel = {not self.has_open_quotes})"
        )
        short = "false" if self.is_ragged else f"f{width - 1} IS NULL"
        malformed = f"CASE WHEN {short} THEN 1 WHEN f{width} <> '' AND trim(f{width}) <> '' THEN 2 ELSE 0 END"
        columns = ", ".join(f"f{position} AS c{n}" for n, position in enumerate(positions))
        return f"SELECT {columns}, {malformed} AS malformed FROM {reading} WHERE {self._is_data(positions)}"

    def _is_data(self, positions: Sequence[int]) -> str:
        """Not an empty row, a footer, or the header, which joined files may repeat."""
        used = sorted({*positions} - {0}) or [min(1, len(self.header) - 1)]
        rest = ", ".join(f"f{position}" for position in used)
        last = positions[0]
        return (
            f"CASE WHEN f{last} > '/' AND f{last} < ':' AND f{used[0]} > ' ~' THEN true "
            f"WHEN trim(f{last}, {quoted(chr(0xFEFF) + ' ')}) = {quoted(self.header[last].strip())} THEN false "
            f"WHEN trim(concat({rest}), ' -\t') <> '' THEN true "
            f"ELSE trim(f0) <> '' AND NOT regexp_matches(f0, {quoted(_FOOTER)}) END"
        )


def find_layout(text: Text, names: Sequence[str]) -> Layout | None:
    """The delimiter and row that hold most of the names; failing that, the first full row."""
    with unpacked(text.path) as file:
        head = file.read(_HEAD_BYTES).decode("utf-8-sig", errors="replace")
    candidates = []
    for delimiter in DELIMITERS:
        rows = _rows(head, delimiter)
        if (found := header_row(rows, names)) is not None:
            candidates.append((found, delimiter, rows))
    if not candidates:
        return None
    (_, skip), delimiter, rows = max(candidates, key=lambda one: one[0][0])
    header = rows[skip]
    while not header[-1].strip():
        header = header[:-1]
    body = [row for row in rows[skip + 1 : -1] if sum(bool(cell.strip()) for cell in row) > 1]
    is_ragged = sum(len(row) < len(header) for row in body) > max(2, len(body) / 20)
    is_gzip = begins_with(text.path, GZIP)
    return Layout(delimiter, skip, tuple(header), is_ragged, is_gzip, text.has_open_quotes)


def check_quotes(text: Text, layout: Layout, original: Path, watch: Watch) -> None:
    """A quote that is never closed would swallow the rows after it without a word."""
    with io.TextIOWrapper(unpacked(text.path), "utf-8-sig", "replace", newline="") as file:
        rows = csv.reader(file, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
        while True:
            line = rows.line_num + 1
            if line % 10_000 == 0:
                watch.check()
            try:
                if next(rows, None) is None:
                    return
            except csv.Error:
                if rows.line_num > line:
                    raise watch.places.error(
                        "source.file",
                        f"A quote on line {line} of {original.name} is never closed. "
                        "Mend that line, or export the file again.",
                    ) from None


def header_row(
    rows: Sequence[Sequence[str]], names: Sequence[str]
) -> tuple[tuple[int, ...], int] | None:
    """How well the best row serves as a header, and its number."""
    wanted = {folded(name) for name in names}
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        return None
    usual = Counter(count for count in filled if count).most_common(1)[0][0]

    def merit(number: int) -> tuple[int, ...]:
        matches = len(wanted & {folded(cell) for cell in rows[number]})
        return matches, usual > 1 and filled[number] >= usual, -number

    candidates = [number for number, count in enumerate(filled) if count]
    is_plain = merit(candidates[0])[:2] == (len(wanted), True)
    best = candidates[0] if is_plain else max(candidates, key=merit)
    return (*merit(best)[:2], filled[best]), best


def _rows(head: str, delimiter: str) -> list[list[str]]:
    if delimiter not in head and delimiter != DELIMITERS[0]:
        return []
    rows: list[list[str]] = []
    try:
        reader = csv.reader(
            io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        rows.extend(islice(reader, _HEAD_ROWS))
    except csv.Error:  # an enormous field: this is not the delimiter, or a quote is not closed
        pass
    return rows
