"""Counting in PostgreSQL."""

import shutil
from datetime import UTC, datetime, timedelta
from importlib import import_module

from benchmarks import omop as cohort
from benchmarks.speed import data
from benchmarks.speed.table import MILLION, STATSMODELS, at_most, faster, first_run
from benchmarks.speed.timing import Cost, call, median, process
from monitor.config.load import load_config
from monitor.pipeline.cycle import run_cycle
from monitor.store import Store
from tests.support.postgres import Postgres, execute

GROUPS = ["sex", "race"]


def postgres():
    preload()
    with Postgres() as server:
        url = server.new_database()
        table = data.decisions_in(url, 10 * MILLION)
        execute(url, "CREATE VIEW shown AS SELECT * FROM decisions WHERE score IS NOT NULL")
        theirs = process(*STATSMODELS, url)
        for kind, source, factor in (
            ("table", table, 7),
            ("view", {"url": url, "table": "shown"}, 5),
            ("`query`", {"url": url, "query": "SELECT * FROM decisions WHERE sex <> ''"}, 5),
        ):
            job = f"First `run`, 10M rows in a PostgreSQL {kind}, by sex and by race"
            ours = first_run([source], groups=GROUPS)
            faster(job, ours, "`read_sql` and statsmodels", theirs, factor, 500)
        one_month("that table", table, groups=GROUPS)


def routine():
    preload()
    with Postgres() as server:
        url = server.new_database()
        source = data.stream_in(url, 10 * MILLION)
        closing = datetime(2024, 12, 16, tzinfo=UTC)  # stays are followed for two weeks
        one_month("10M hourly scores in PostgreSQL", source, closing, **data.stream_settings())
        source = data.visits_in(url, 10 * MILLION)
        one_month("10M visits in PostgreSQL", source, columns=data.WITH_PATIENT)


def preload():
    """As the daemon does before its first cycle."""
    import_module("monitor.daemon.preload")


def one_month(name, source, closing=datetime(2025, 1, 1, tzinfo=UTC), **settings):
    """On the day `closing`, the last month that the data covers closes."""
    config = load_config(data.config_of([source], **settings))
    state, before = data.FOLDER / "state.db", data.FOLDER / "before.db"

    def cycle(day):
        with Store.open(config.store.get_secret_value()) as store:
            return run_cycle(config.only(None), store, day)

    def routine_cycle():
        shutil.copy(before, state)
        return call(lambda: closed.append(len(cycle(closing).newly_closed)))

    # Days apart, since a cycle a week or more after the last check counts every window again.
    closed, whole = [], call(lambda: cycle(closing - timedelta(days=2)))
    shutil.copy(state, before)
    month = median(routine_cycle, 3)
    assert closed == [1, 1, 1], closed
    faster(f"The daemon's cycle with one new month, {name}", month, "its backfill", whole, 10)


def omop():
    costs = cohort.measure(MILLION)
    ours, scan = (Cost(costs[name].wall) for name in ("backfill", "scan, reading columns"))
    at_most("First `run`, the OMOP cohort of 1M people", ours, "a scan of its columns", scan, 7)
