"""Cycles without a pause over many models, watching the daemon's resources and its scrapes.

python -m benchmarks.soak [--cycles 1000] [--models 50]
"""

import argparse
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil
import psycopg

from tests.support.daemon import Daemon
from tests.support.deployment import Deployment, table_source
from tests.support.postgres import Postgres
from tests.support.smtp import Smtp

CONNECTIONS = "SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"
MONTH_EVERY = 200  # cycles
# What the last quarter's median may exceed the second quarter's by. The first is the warm-up.
ALLOWED = {"daemon MB": 5, "all processes MB": 30, "threads": 1, "open files": 3, "connections": 2}
SLOWEST_MS = 50


def resources(daemon, server):
    family = daemon.family()
    return {
        "daemon MB": family[0].memory_info().rss / 1e6,
        "all processes MB": sum(process.memory_full_info().pss for process in family) / 1e6,
        "threads": family[0].num_threads(),
        "open files": family[0].num_fds(),
        "connections": server.execute(CONNECTIONS).fetchone()[0],
    }


def watch(daemon, deployment, server, cycles):
    """Resources by cycle, and the milliseconds that each scrape took."""
    usage, scrapes, done, months = [], [], 0, 0
    while done < cycles:
        for _ in range(10):
            started = time.perf_counter()
            status, _ = daemon.get("/metrics")
            scrapes.append(1000 * (time.perf_counter() - started))
            assert status == 200
            time.sleep(0.05)
        done = sum('"cycle_done"' in line for line in daemon.lines)
        with suppress(psutil.Error):
            usage.append({"quarter": min(4 * done // cycles + 1, 4), **resources(daemon, server)})
        if done // MONTH_EVERY > months:
            months += 1
            deployment.advance()
            daemon.reload()
            assert daemon.get("/models/model-0/report")[0] == 200
    assert not daemon.events("cycle_failed", "bug", "store_down"), daemon.lines
    return pd.DataFrame(usage), pd.Series(scrapes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=1000)
    parser.add_argument("--models", type=int, default=50)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, Postgres() as postgres, Smtp(Path(scratch)) as smtp:
        source = table_source(postgres.new_database(), months=20, a_month=200)
        deployment = Deployment(Path(scratch), source, smtp, store=postgres.new_database())
        deployment.model["schedule"] = "*/2 * * * * *"
        deployment.settings["models"] = {
            f"model-{number}": {"owners": []} if number else {} for number in range(options.models)
        }
        deployment.advance(2)
        with (
            Daemon(deployment.path) as daemon,
            psycopg.connect(postgres.url("postgres"), autocommit=True) as server,
        ):
            usage, scrapes = watch(daemon, deployment, server, options.cycles)
            series = sum(line[0] != "#" for line in daemon.get("/metrics")[1].splitlines())

    medians, p99 = usage.groupby("quarter").median(), scrapes.quantile(0.99)
    print(f"{options.cycles:,} cycles over {options.models} models; medians:\n{medians.round(1)}")
    print(
        f"{len(scrapes):,} scrapes during cycles, of up to {series:,} series: median "
        f"{scrapes.median():.1f} ms, 99th percentile {p99:.1f} ms, slowest {scrapes.max():.1f} ms"
    )
    growth = medians.loc[4] - medians.loc[2]
    missed = [f"{name} grew" for name, most in ALLOWED.items() if growth[name] > most]
    missed += [f"scrapes took over {SLOWEST_MS} ms"] * bool(p99 > SLOWEST_MS)
    raise SystemExit("; ".join(missed) or None)


if __name__ == "__main__":
    main()
