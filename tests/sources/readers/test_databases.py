"""Names, queries, limits and errors on real databases."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from monitor.config.source import Source
from monitor.errors import SourceError
from monitor.sources.open_source import opened
from monitor.sources.query.plan import plan_for
from tests.support.postgres import execute, load
from tests.support.programs import free_port
from tests.support.sources import (
    MONTHS,
    assert_same,
    counted,
    decisions,
    only,
    request_for,
    sqlite_source,
)

ROWS = decisions(200)
TYPES = "time timestamp, score float8, treated int, sex text, site text"
SLOW = "select decisions.* from decisions, pg_sleep(60) -- slow"


@pytest.fixture(scope="module")
def url(postgres):
    url = postgres.new_database()
    load(url, "decisions", TYPES, ROWS)
    execute(url, 'create schema "EHR"')
    odd = '"Screened At" timestamptz, "Risk %" numeric, "order" bool, "group" char(9), "a""b" text'
    load(url, '"EHR"."Statin Decisions"', odd, ROWS.assign(time=ROWS.time.dt.tz_localize("UTC")))
    return url


def sessions_left(url):
    for _ in range(100):
        [(left,)] = execute(
            url,
            "select count(*) from pg_stat_activity "
            "where application_name = 'threshold-monitor' and datname = current_database()",
        )
        if not left:
            break
        time.sleep(0.05)
    return left


@pytest.mark.parametrize(
    "table", ["EHR.Statin Decisions", '"EHR"."Statin Decisions"', "ehr.[statin decisions]"]
)
def test_names_may_have_any_case_spaces_and_reserved_words(url, table):
    result = counted(
        {"url": url.replace("postgresql:", "postgres:"), "table": table},
        MONTHS,
        columns={"time": "screened_at", "score": "risk %", "treated": "ORDER"},
        groups=[{"name": "sex", "column": "group"}, {"name": "site", "column": 'a"b'}],
    )
    assert_same(result, counted(ROWS, MONTHS, groups=["sex", "site"]))
    assert sessions_left(url) == 0


@pytest.mark.parametrize("engine", ["postgresql", "sqlite"])
def test_a_query_may_have_ctes_comments_percents_colons_and_a_semicolon(engine, url, tmp_path):
    source = {"url": url} if engine == "postgresql" else sqlite_source(tmp_path / "d.db", ROWS)
    cast = "score::numeric" if engine == "postgresql" else "score"
    query = f"""-- the cohort; see :notes
        WITH recent AS (SELECT * FROM decisions WHERE sex LIKE '%ale' AND site <> ':a; %(b)s %% ?')
        /* delete; */ SELECT time, {cast} AS score, treated % 2 AS treated FROM recent -- last
        ; -- done"""
    assert_same(counted({"url": source["url"], "query": query}, MONTHS), counted(ROWS, MONTHS))


@pytest.mark.parametrize(
    "query",
    [
        "select 1; commit; delete from decisions",
        "delete from decisions returning *",
        "with gone as (delete from decisions returning *) select * from gone",
        "select * into copy from decisions",
        "select * from decisions) as a, (select 1",
        "select 'never closed",
        "-- nothing",
    ],
)
def test_anything_but_one_select_is_refused(url, query):
    with pytest.raises(SourceError, match=r"one SELECT|parentheses|never closed"):
        only({"url": url, "query": query})
    assert execute(url, "select count(*) from decisions") == [(200,)]


def test_a_select_cannot_write(url):
    execute(url, "create sequence counter")
    with pytest.raises(SourceError, match="read-only"):
        only({"url": url, "query": "select * from decisions where nextval('counter') > 0"})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"table": "decision"}, 'no table "decision". Did you mean "decisions"'),
        ({"table": "ehrr.decisions"}, 'no schema "ehrr". Did you mean "EHR"'),
        ({"query": "select time, score from decisions"}, 'no column "treated"'),
        (
            {"query": "select scoer from decisions"},
            'UndefinedColumn.*line 1, column 8.*"decisions.score"',
        ),
    ],
)
def test_a_wrong_name_is_explained(url, source, message):
    with pytest.raises(SourceError, match=message):
        only({"url": url, **source})


def test_a_servers_error_quotes_no_row(url):
    query = "select time, score, sex::int as treated from decisions"
    with pytest.raises(SourceError, match="InvalidTextRepresentation") as raised:
        only({"url": url, "query": query})
    assert "male" not in str(raised.value)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("postgresql://reader:s3cret@127.0.0.1:{port}/ehr", "Connection refused"),
        ("postgresql://127.0.0.1:{port}/ehr?password=s3cret", "Connection refused"),
        ("postgresql://reader:x@s3cret@127.0.0.1:{port}/ehr", "%40"),
        ("reader s3cret", "not a database URL"),
        ("postgress://reader:s3cret@127.0.0.1/ehr", 'no driver for "postgress"'),
        ("sqlite:///nowhere.db", "no file"),
    ],
)
def test_an_unreachable_database_is_explained_without_its_password(typed, message):
    with pytest.raises(SourceError, match=message) as raised:
        only({"url": typed.format(port=free_port()), "table": "decisions"})
    assert "s3cret" not in str(raised.value)


def test_a_sqlite_path_starts_from_the_config_folder(tmp_path):
    given = {"url": "sqlite:///data/ehr.db", "table": "t"}
    source = Source.model_validate(given, context={"folder": tmp_path})
    assert source.url.get_secret_value() == f"sqlite:///{tmp_path}/data/ehr.db"


def test_a_query_is_stopped_at_the_time_limit(url, tmp_path):
    endless = (
        "with recursive n(i) as (select 1 union all select i + 1 from n) "
        "select '2022-01-01' as time, 0.1 as score, i % 2 as treated from n"
    )
    sqlite_url = sqlite_source(tmp_path / "d.db", ROWS)["url"]
    for source in ({"url": url, "query": SLOW}, {"url": sqlite_url, "query": endless}):
        with pytest.raises(SourceError, match=r"time limit of 0\.5 s"):
            only({**source, "timeout": "0.5s"})
    assert sessions_left(url) == 0


def test_cancelling_stops_the_query_on_the_server(url):
    cancelled = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(only, {"url": url, "query": SLOW}, request={"cancelled": cancelled})
        while not execute(url, "select 1 from pg_stat_activity where wait_event = 'PgSleep'"):
            assert not running.done()
        cancelled.set()
        with pytest.raises(SourceError, match="cancelled"):
            running.result(timeout=30)
    assert sessions_left(url) == 0


def test_recent_windows_are_found_through_an_index(postgres_url):
    execute(
        postgres_url,
        "create table history as select timestamptz '2022-07-01' - n * interval '1 hour' as time, "
        "0.1 as score, n % 2 as treated from generate_series(1, 50000) as n; "
        "create index on history (time); analyze history",
    )
    scans = "select seq_tup_read, idx_scan from pg_stat_user_tables"
    [(before, _)] = execute(postgres_url, scans)
    [june] = counted({"url": postgres_url, "table": "history"}, MONTHS[-1:]).windows
    assert (june.tally().total, sessions_left(postgres_url)) == (720, 0)
    [(after, index_scans)] = execute(postgres_url, scans)
    assert index_scans > 0
    assert after - before <= 50_000  # the index's own build may be reported late


@pytest.mark.parametrize("indexed", [True, False])
def test_patients_histories_are_found_through_an_index_if_there_is_one(postgres_url, indexed):
    execute(
        postgres_url,
        "create table history as select timestamptz '2022-07-01' - n * interval '1 hour' as time, "
        "0.1 as score, n % 2 as treated, n % 49500 as mrn from generate_series(1, 50000) as n; "
        f"create index on history (time); {'create index on history (mrn);' * indexed} analyze",
    )
    source = {"url": postgres_url, "table": "history"}
    columns = {"time": "time", "score": "score", "treated": "treated", "patient": "mrn"}
    request = request_for(source, MONTHS[-1:], columns=columns)
    with opened(request) as (rows, required):
        statement = plan_for(rows, required, request).context.steps.also_reads
        assert ("ANY" in str(statement)) == indexed  # without one, an array takes minutes
    [june] = counted(source, MONTHS[-1:], columns=columns).windows
    assert june.tally().total == 720 - 500


@pytest.mark.parametrize(
    ("query", "is_costly"),
    [
        ("select * from many where score < 0.9", False),
        ("select many.* from many join generate_series(0, 1) treated using (treated)", True),
        ("select many.* from many join flags using (treated)", False),
        ("select distinct * from many", True),
        ("select * from many where slow(score)", True),
    ],
)
def test_a_view_or_query_is_read_like_a_table_if_its_plan_is_cheap(postgres_url, query, is_costly):
    execute(
        postgres_url,
        "create table many as select date '2022-01-01' + n % 100 as time, n / 1e4 as score, "
        "n % 2 as treated from generate_series(1, 5000) as n; "
        "create table flags as select generate_series(0, 1) as treated; analyze; "
        "create function slow(numeric) returns bool language plpgsql as 'begin return true; end'; "
        f"create view shown as {query}",
    )
    expected = counted({"url": postgres_url, "table": "many"}, MONTHS)
    for source in ({"query": query}, {"table": "shown"}):
        source["url"] = postgres_url
        with opened(request_for(source)) as (rows, _):
            assert (rows.is_costly, rows.scans_in_parallel) == (is_costly, not is_costly)
        assert_same(counted(source, MONTHS), expected)


def test_a_table_of_events_does_not_turn_on_the_tuning_for_scans(url):
    events = {"treatment": {"table": "decisions", "time": "time"}}
    columns = {"time": "time", "score": "score", "patient": "site"}
    source = {"url": url, "table": "decisions"}
    with opened(request_for(source, columns=columns, events=events, follow_up="1d")) as (rows, _):
        settings = select(func.current_setting("jit"), func.current_setting("enable_sort"))
        assert rows.rows(settings) == [("off", "on")]  # else compiling outlasts the count


def test_several_threads_may_count_at_once(url, tmp_path):
    ROWS.to_csv(tmp_path / "d.csv")
    sources = [ROWS, tmp_path / "d.csv", {"url": url, "table": "decisions"}] * 2
    with ThreadPoolExecutor(6) as pool:
        first, *others = pool.map(lambda source: counted(source, MONTHS), sources)
    for other in others:
        assert_same(other, first)


def test_a_refusal_in_the_middle_of_a_result_frees_the_connection(url):
    query = "select * from (table decisions limit 1) d, generate_series(1, 50000) mrn"
    with pytest.raises(SourceError, match="more than 200 levels"):
        only({"url": url, "query": query}, groups="mrn")
    assert sessions_left(url) == 0
