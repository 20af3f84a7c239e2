"""Backfills the OMOP cohort on PostgreSQL, beside one plain scan of the tables that it reads.

    python -m benchmarks.omop [PEOPLE ...]

The default is 100,000 and 1,000,000 people, which needs about 5 GB of temporary disk. The
middle of three backfills is set beside the fastest of three scans.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import psycopg

from tests.support.omop import TABLES
from tests.support.postgres import Postgres

WAREHOUSE = Path(__file__).with_name("omop_warehouse.sql")
COMMAND = Path(sys.executable).with_name("threshold-monitor")


class Cost(NamedTuple):
    wall: float
    cpu: float  # the server's and the client's together


def cost_of(server, job):
    postmaster = psutil.Process(int((server.folder / "data/postmaster.pid").read_text().split()[0]))

    def cpu_so_far():
        time.sleep(0.5)  # a backend's time is its parent's to report once it has ended
        spent = postmaster.cpu_times()
        return spent.children_user + spent.children_system + sum(os.times()[:4])

    cpu, start = cpu_so_far(), time.perf_counter()
    job()
    return Cost(time.perf_counter() - start, cpu_so_far() - cpu)


def scan(url, aggregates):
    with psycopg.connect(url) as connection:
        connection.execute("SET enable_indexonlyscan = off; SET jit = off")
        for table, definitions in TABLES.items():
            columns = [column.split()[0] for column in definitions.split(", ")]
            connection.execute(f"SELECT {aggregates(columns)} FROM cdm.{table}")


def backfill(url):
    model = {
        "source": {"url": url, "cohort": "omop-statin", "schema": "cdm"},
        "groups": ["sex", "race"],
        "baseline": {"start": "2010-01-01", "end": "2013-01-01"},
        "data_through": "2019-01-01",
        "guidelines": ["5%", "7.5%", "20%"],
    }
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.yaml")
        config.write_text(json.dumps({"models": {"statin": model}}))
        subprocess.run([COMMAND, "run", "-c", config], check=True, stdout=subprocess.DEVNULL)


def measure(people):
    with Postgres(["wal_level=minimal", "max_wal_senders=0", "autovacuum=off"]) as server:
        url = server.new_database()
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(WAREHOUSE.read_text().format(people=people))
            connection.execute("VACUUM ANALYZE")
            connection.execute("CHECKPOINT")
        scans = {
            "scan, counting rows": lambda _: "count(*)",
            "scan, reading columns": lambda columns: ", ".join(f"max({c})" for c in columns),
        }
        costs = {
            name: min(cost_of(server, lambda how=how: scan(url, how)) for _ in range(3))
            for name, how in scans.items()
        }
        backfills = sorted(cost_of(server, lambda: backfill(url)) for _ in range(3))
        return costs | dict(zip(("fastest", "backfill", "slowest"), backfills, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people", nargs="*", type=int, default=[100_000, 1_000_000])
    print("| People | Job | Seconds | CPU seconds | Backfill over it | By CPU |")
    print("|---|---|---|---|---|---|")
    for people in parser.parse_args().people:
        costs = measure(people)
        whole = costs["backfill"]
        for name, (wall, cpu) in costs.items():
            ratios = f"{whole.wall / wall:.1f} | {whole.cpu / cpu:.1f}"
            print(f"| {people:,} | {name} | {wall:.2f} | {cpu:.2f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
