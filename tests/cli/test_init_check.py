import csv
import json
import re
import stat
import subprocess
import sys

import pandas as pd
import psycopg
import pytest

import monitor
from monitor.store import schema
from tests.support.postgres import load
from tests.support.programs import free_port
from tests.support.site import Site, command, decisions


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"windw": "month"}, 'Did you mean "window"'),
        (
            {"columns": {"time": "day", "score": "scor", "treated": "treated"}},
            'columns.score: .*"score"',
        ),
        ({"columns": {"time": "day", "score": "percent", "treated": "treated"}}, "scale: percent"),
        ({"source": {"file": "absent.csv"}}, "absent.csv"),
        (
            {"source": {"url": "postgresql://u:MARKER@127.0.0.1:PORT/d", "table": "t"}},
            "models.statin.source",
        ),
    ],
)
@pytest.mark.parametrize("name", ["run", "check"])
def test_bad_input_is_named_and_leaves_the_store_unchanged(tmp_path, name, change, message):
    site = Site(tmp_path, decisions(per_day=3).assign(percent=lambda f: f.score * 100))
    site.do("run", "--as-of", "2021-06-01")
    stored, history = (tmp_path / "state.db").read_bytes(), all_but_failures(site)
    site.configure(**change)
    site.config.write_text(site.config.read_text().replace("PORT", str(free_port())))
    finished = site.attempt(name)
    assert finished.code == 1
    assert re.search(message, finished.err)
    assert not re.search("Traceback|MARKER", finished.out + finished.err)
    assert all_but_failures(site) == history
    assert b"MARKER" not in (tmp_path / "state.db").read_bytes()
    if not site.query("select * from failures"):
        assert (tmp_path / "state.db").read_bytes() == stored


def all_but_failures(site):
    """A failed cycle is itself recorded."""
    failure = {"last_failure", "error", "failures"}
    state = ", ".join(column.name for column in schema.models.c if column.name not in failure)
    tables = sorted(schema.metadata.tables.keys() - {"models", "failures"})
    return [
        site.query(f"select {state} from models"),
        *(site.query(f"select * from {t}") for t in tables),
    ]


def test_one_models_failure_does_not_stop_another(tmp_path):
    site = Site(tmp_path)
    broken = site.model | {"source": {"file": "absent.csv"}}
    site.config.write_text(json.dumps({"models": {"broken": broken, "statin": site.model}}))
    assert site.attempt("run").code == 1
    assert {row["model"] for row in site.history()} == {"statin"}


def test_check_previews_the_count_and_creates_nothing(tmp_path):
    frame = decisions()
    frame.loc[:39, "score"] = None
    finished = Site(tmp_path, frame).attempt("check")
    assert "24 windows would close, 12 of them in the baseline" in finished.out
    assert "Rows rejected, score missing: 40" in finished.out
    assert re.search(r"\+210 +3\.00 +1 month +1 month", finished.out)  # odds tripled
    assert "set `follow_up`" in finished.err
    assert not (tmp_path / "state.db").exists()


def test_init_proposes_a_config_that_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = decisions(end="2024-01-01", per_day=5)[["day", "score", "treated", "sex"]]
    frame.rename(columns={"day": "Screen Date", "score": "risk: 10y"}).to_csv(
        "export.csv", index=False
    )
    assert command("init", "export.csv").code == 0
    assert command("run").code == 0
    rows = [row for row in monitor.history("threshold-monitor.yaml").fits if row.selected]
    assert sum(row.treated for row in rows if row.group == "all") == frame.treated.sum()
    assert {row.level for row in rows} == {"all", "female", "male"}


def test_init_writes_no_password_and_replaces_no_file(tmp_path, postgres_url):
    load(postgres_url, "t", "day date, score float8, treated int", decisions().iloc[:, :3])
    path, url = tmp_path / "c.yaml", postgres_url.replace("postgres@", "postgres:MARKER@")
    assert command("init", "-c", path, "--url", url, "--table", "t").code == 0
    written = path.read_text()
    assert "score: score" in written
    assert "MARKER" not in written
    assert command("init", "-c", path).code == 1
    assert path.read_text() == written


def test_the_example_that_init_writes_is_valid(tmp_path):
    assert command("init", "-c", tmp_path / "c.yaml").code == 0
    assert "Last success     never" in command("status", "-c", tmp_path / "c.yaml").out


def test_chart_review_lists_the_outer_zones_for_the_owner_alone(tmp_path):
    frame = decisions().assign(mrn=lambda f: "=MARKER" + f.index.astype(str))
    columns = {"time": "day", "score": "score", "treated": "treated", "patient": "mrn"}
    site = Site(tmp_path, frame, columns=columns)
    site.do("run", "--as-of", "2021-12-01")
    listing = tmp_path / "charts.csv"
    out = site.do(
        "review",
        "-o",
        listing,
        "--from",
        "2021-06-15",
        "--treated-below",
        "0.5%",
        "--untreated-from",
        "25%",
    )
    period = frame.query("'2021-06-15' <= day < '2021-12-01'")
    expected = period.query("(score < 0.005 and treated == 1) or (score >= 0.25 and treated == 0)")
    with listing.open() as file:
        assert sorted(row[0] for row in list(csv.reader(file))[1:]) == sorted("'" + expected.mrn)
    assert stat.S_IMODE(listing.stat().st_mode) == 0o600
    assert "MARKER" not in out
    assert b"MARKER" not in (tmp_path / "state.db").read_bytes()
    assert site.attempt("review", "-o", listing).code == 1


def test_report_writes_a_file_for_each_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site = Site(tmp_path)
    assert "does not exist yet" in site.attempt("report").err
    site.do("run", "--as-of", "2022-01-01")
    assert site.do("report") == "statin-report.html\n"
    assert "statin" in (tmp_path / "statin-report.html").read_text()


def test_help_and_status_load_no_heavy_library(tmp_path):
    site = Site(tmp_path)
    site.do("run")
    for arguments in (["--help"], ["status", "-c", site.config]):
        traced = [sys.executable, "-X", "importtime", "-m", "monitor", *arguments]
        lines = subprocess.run(traced, capture_output=True, text=True, check=True).stderr
        imported = {line.split("|")[-1].strip() for line in lines.splitlines()}
        assert "typer" in imported
        assert not imported & {"pandas", "statsmodels", "matplotlib"}


def test_check_shows_attrition_exactly(tmp_path):
    frame = decisions()
    frame.loc[:36, "started"] = frame.day - pd.Timedelta(days=1)
    columns = {"time": "day", "score": "score", "treated_at": "started"}
    out = Site(tmp_path, frame, columns=columns, follow_up="180d").do("check")
    assert re.search(r"Before any rule +14,620 *\ntreated before the score +37 +14,583", out)


@pytest.mark.parametrize("name", ["state.db", "decisions.csv", "config.yaml"])
def test_a_report_replaces_nothing_but_a_page(tmp_path, name):
    site = Site(tmp_path, decisions(end="2020-04-01"))
    site.do("run")
    content = (tmp_path / name).read_bytes()
    assert "is no report" in site.attempt("report", "-o", tmp_path / name).err
    assert (tmp_path / name).read_bytes() == content


def test_a_database_in_sql_ascii_serves_as_source_and_as_store(tmp_path, postgres):
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute(
            "create database ascii encoding 'SQL_ASCII' template template0 locale 'C'"
        )
    url, frame = postgres.url("ascii"), decisions(end="2020-03-01")
    load(url, "t", "day date, score float8, treated int", frame.iloc[:, :3])
    with psycopg.connect(url) as connection:
        connection.execute("create materialized view mv as select * from t")
    site = Site(tmp_path, store=url, source={"url": url, "table": "MV"})
    site.do("run", "--as-of", "2020-03-01")
    assert sum(row["n"] for row in site.history(selected=True)) == len(frame)


def test_check_finds_a_store_role_that_cannot_create_tables(tmp_path, postgres_url):
    with psycopg.connect(postgres_url) as connection:
        connection.execute("create role guest login; revoke create on schema public from public")
    finished = Site(tmp_path, store=postgres_url.replace("postgres@", "guest@")).attempt("check")
    assert (finished.code, "may not create tables" in finished.err) == (1, True)
