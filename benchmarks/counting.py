"""Counting alone, start-up aside: large CSV files beside DuckDB's own read, and many clinicians.

python -m benchmarks.counting [ROWS]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, date, datetime
from multiprocessing import get_context

import duckdb

from monitor.config.model import Study
from monitor.sources import Request, count
from monitor.windows import Unit

MONTHS = list(Unit.MONTH.windows(date(2020, 1, 1), date(2024, 12, 31)))
COLUMNS = {"time": "scored_at", "score": "score", "treated": "treated", "outcome": "outcome"}


def own_read(path):
    duckdb.execute(f"SET enable_progress_bar = false; CREATE TABLE loaded AS FROM '{path}'")


def tally(path, groups=(), **columns):
    settings = {"source": {"file": path}, "columns": COLUMNS | columns, "groups": groups}
    study = Study.model_validate({"name": "m", "operating_point": 0.075, **settings}, context={})
    counted = count(Request(study, MONTHS, datetime.now(UTC)))
    assert not any(counts.rejected for counts in counted.windows)


def timed(function, *arguments, **keywords):
    wall, cpu = time.perf_counter(), time.process_time()
    function(*arguments, **keywords)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return time.perf_counter() - wall, time.process_time() - cpu, megabytes


def apart(function, *arguments, **keywords):
    """In a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **keywords).result()


def files(rows):
    from benchmarks.speed.data import file_of

    def derived(name, source, select, options=""):
        path = source.with_name(f"{source.stem}-{name}")
        if not path.exists():
            duckdb.execute("SET enable_progress_bar = false")
            duckdb.execute(f"COPY (SELECT {select} FROM '{source}') TO '{path}' {options}")
        return path

    local = (
        "* REPLACE (strftime(scored_at, '%d.%m.%Y %H:%M') AS scored_at, "
        "replace(score::varchar, '.', ',') AS score, if(treated, 'Y', 'N') AS treated)"
    )
    staffed = (
        "*, 'Dr ' || hash(score) % 2000 AS clinician, 'Site ' || hash(score, 1) % 30 AS site, "
        "'Payer ' || hash(score, 2) % 6 AS payer, 40 + hash(score, 3) % 40 AS age"
    )
    return (
        file_of(rows, "csv"),
        derived("local.csv", file_of(rows), local, "(DELIMITER ';')"),
        derived("staffed.parquet", file_of(1_000_000), staffed),
    )


def report(job, cost, peer=None):
    ratio = f"{cost[0] / peer[0]:.1f}x ({cost[1] / peer[1]:.1f}x CPU)" if peer else ""
    print(f"| {job} | {cost[0]:.1f} s | {cost[1]:.1f} s | {cost[2]} MB | {ratio} |", flush=True)


def main(rows=10_000_000):
    clean, local, staffed = apart(files, int(rows))
    print("| Job | Time | CPU | Memory | Against DuckDB's read |\n|---|---|---|---|---|")
    for name, path in (("clean CSV", clean), ("CSV with 5.3.2022, 0,075 and Y/N", local)):
        peer = apart(timed, own_read, path)
        report(f"DuckDB's read of the {name}", peer)
        report(f"Counting the {name}", apart(timed, tally, path), peer)
        report("The same, by sex and by race", apart(timed, tally, path, ["sex", "race"]), peer)
    groups = ["sex", "race", "site", "payer", {"column": "age", "cuts": [50, 60, 70]}]
    cost = apart(timed, tally, staffed, groups, clinician="clinician")
    report("1M rows, 2,000 clinicians, five groups", cost)


if __name__ == "__main__":
    main(*sys.argv[1:])
