"""Small files that unfold into huge ones, and machines of any size."""

import gzip
import zipfile
from threading import Event, Timer

import duckdb
import openpyxl
import pytest
from sqlalchemy import column, func, select

from monitor.errors import SourceError
from monitor.sources.open_source import opened
from tests.support.capped import capped
from tests.support.sources import decisions, only, request_for

ROWS = decisions(40)
SHARED_STRINGS, END = "xl/sharedStrings.xml", b"</sheetData>"


def refusal(path):
    result = capped("analyze", path, "--score", "score", "--treated", "treated")
    assert result.returncode > 0
    assert "Traceback" not in result.stderr
    return " ".join(result.stderr.split())


def workbook(path, stray):
    ROWS.to_excel(path, index=False)
    book = openpyxl.load_workbook(path)
    book.active[stray] = "stray"
    book.save(path)
    return path


def test_a_stray_cell_at_the_end_of_a_sheet_is_named(tmp_path):
    assert "stray cell" in refusal(workbook(tmp_path / "d.xlsx", "AX1048576"))


def test_a_stray_cell_that_fits_in_memory_does_no_harm(tmp_path):
    assert only(workbook(tmp_path / "d.xlsx", "G200000")).tally().total == 40


@pytest.mark.parametrize(("size", "cells"), [(300_000_000, 1), (1_000_000, 2000)])
def test_a_huge_shared_string_in_a_workbook_is_named(size, cells, tmp_path):
    """The text is stored once, and each cell that refers to it gets a copy."""
    small, path = tmp_path / "small.xlsx", tmp_path / "d.xlsx"
    ROWS.to_excel(small, index=False)
    rows = "".join(f'<row><c r="F{50 + n}" t="s"><v>0</v></c></row>' for n in range(cells))
    with zipfile.ZipFile(small) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in set(old.namelist()) - {SHARED_STRINGS}:
            new.writestr(name, old.read(name).replace(END, rows.encode() + END))
        with new.open(SHARED_STRINGS, "w") as member:
            text = [b"x" * 1_000_000] * (size // 1_000_000)
            member.writelines([b"<sst><si><t>", *text, b"</t></si></sst>"])
    assert "huge text" in refusal(path)


def test_reading_a_workbook_can_be_stopped(tmp_path):
    path, cancelled = workbook(tmp_path / "d.xlsx", "H1048576"), Event()
    Timer(0.1, cancelled.set).start()
    with pytest.raises(SourceError, match="cancelled"):
        only(path, request={"cancelled": cancelled})


def test_a_gzip_of_one_huge_line_is_refused(tmp_path):
    members = [gzip.compress(b"score,treated\n0.1,1\n"), *[gzip.compress(b"9" * 2**22)] * 1024]
    (tmp_path / "d.csv.gz").write_bytes(b"".join(members))
    assert "a line of over 2 MB" in refusal(tmp_path / "d.csv.gz")


@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_a_long_row_within_the_limit_is_read(line_end, tmp_path):
    rows = ROWS.assign(note=[""] * 37 + ["x" * 1_900_000] * 3)
    rows.to_csv(tmp_path / "d.csv", index=False, lineterminator=line_end)
    assert only(tmp_path / "d.csv").tally().total == 40


@pytest.mark.parametrize(
    ("cores", "memory", "threads"), [(1, "1GB", 1), (32, "1GB", 2), (32, "9GB", 8), (64, "1TB", 16)]
)
def test_a_larger_machine_gets_more_threads_and_memory_for_each(
    cores, memory, threads, monkeypatch
):
    connect, machine = duckdb.connect, {"threads": cores, "memory_limit": memory}
    monkeypatch.setattr(duckdb, "connect", lambda config: connect(config=machine | config))
    with opened(request_for(ROWS)) as (relation, _):
        [(used, limit)] = relation.connection.execute(
            "SELECT current_setting('threads'), "
            "parse_formatted_bytes(current_setting('memory_limit'))"
        ).fetchall()
    assert used == threads
    assert limit == pytest.approx(168e6 * max(threads, 2), rel=0.05)


def test_a_statement_that_cannot_spill_gets_more_memory(monkeypatch):
    monkeypatch.setattr("monitor.sources.readers.duckdb_session.USUAL_MB_PER_THREAD", 2)
    with opened(request_for(ROWS)) as (relation, _):
        numbers = select(func.median(column("range"))).select_from(func.range(2_000_000))
        with pytest.raises(duckdb.OutOfMemoryException):
            relation.connection.execute("SELECT median(range) FROM range(2000000)")
        assert relation.rows(numbers) == [(999_999.5,)]
