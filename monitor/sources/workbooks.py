"""A workbook's sheet, written out as text so that it is read like any other file."""

import csv
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from monitor.config.values import suggest
from monitor.sources.delimited import header_row
from monitor.sources.places import Places

MOST_UNPACKED_BYTES = 1 << 30


def write_sheet(
    path: Path, copy: Path, sheet: str | None, names: Sequence[str], places: Places
) -> None:
    if _unpacked_size(path) > MOST_UNPACKED_BYTES:
        raise places.error("source.file", f"{path} unpacks to more than 1 GB. Export it as CSV.")
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            rows = _sheet(workbook, _choose(workbook, sheet, names, places)).iter_rows()
            with copy.open("w", encoding="utf-8", newline="") as text:
                csv.writer(text).writerows([_text(cell) for cell in row] for row in rows)
    except CalamineError:
        raise places.error(
            "source.file",
            f"{path} is a zip archive, or a workbook that is damaged or has a password. "
            "Unpack it, or export it as CSV.",
        ) from None


def _unpacked_size(path: Path) -> int:
    try:
        with ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    except BadZipFile:
        return path.stat().st_size


def _choose(
    workbook: CalamineWorkbook, sheet: str | None, names: Sequence[str], places: Places
) -> str:
    sheets = [one.name for one in workbook.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    if sheet is not None:
        for name in sheets:
            if name.strip().casefold() == sheet.strip().casefold():
                return name
        raise places.error("source.sheet", f'There is no sheet "{sheet}". {suggest(sheet, sheets)}')
    if len(sheets) == 1:
        return sheets[0]

    def merit(name: str) -> tuple[int, ...]:
        head = _sheet(workbook, name).to_python(nrows=200)
        found = header_row([[_text(cell) for cell in row] for row in head], names)
        return found[0] if found else (0, 0, 0)

    merits = {name: merit(name) for name in sheets}
    best = max(sheets, key=merits.__getitem__)
    if names and len(alike := [n for n in sheets if merits[n][0] == merits[best][0] > 0]) > 1:
        raise places.error(
            "source.sheet",
            f"Several sheets have the columns: {', '.join(alike)}. "
            f"Choose one with {places.setting('source.sheet', alike[0])}.",
        )
    return best


def _sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if type(cell) is date:  # a time at midnight comes as a date too
        return f"{cell} 00:00:00"
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
