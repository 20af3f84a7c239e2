"""Rows as CSV or JSON."""

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO


def write_json(records: Iterable[Mapping[str, object]], out: TextIO) -> None:
    out.write(json.dumps(list(records), default=str, indent=1, allow_nan=False) + "\n")


def write_csv(header: Sequence[str], rows: Iterable[Iterable[object]], out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerows([_cell(value) for value in row] for row in [header, *rows])


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    # A spreadsheet would run text that begins like a formula.
    if isinstance(value, str) and re.match(r"\s*[=+@-]|[\t\r]", value):
        return value if re.fullmatch(r"[+-]?\d+(\.\d+)?", value) else f"'{value}"
    return value
