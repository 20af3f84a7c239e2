"""A patient's first score across windows, the run-in, and the refusal to guess at a stream."""

from datetime import date

import numpy as np
import pandas as pd
import psycopg
import pytest
import statsmodels.api as sm

import monitor
from monitor.counts import Period
from monitor.errors import SourceError
from monitor.sources.readers.database import Database
from monitor.windows import Unit
from tests.support.panels import visits
from tests.support.postgres import load
from tests.support.sources import COLUMNS, assert_same, counted, sqlite_source

BY_PATIENT = COLUMNS | {"patient": "patient"}
MONTHS = list(Unit.MONTH.windows(date(2018, 1, 1), date(2023, 12, 31)))


@pytest.fixture(scope="module")
def panel():
    return visits("2018-01-01", "2024-01-01", monthly=200)


def test_those_who_decline_and_return_do_not_raise_the_threshold(panel):
    def majority(**more):
        results = monitor.analyze(panel, "score", "treated", time="time", **more)
        return next(fit.majority_threshold for fit in results.fits if fit.selected)

    # Counting every visit, half are treated only at the very top of the scale.
    intercept, slope = (
        sm.Logit(panel.treated * 1, sm.add_constant(np.log(panel.score))).fit().params
    )
    assert majority() == pytest.approx(np.exp(-intercept / slope), rel=1e-3) and majority() > 0.99
    assert majority(patient="patient") == pytest.approx(0.23, abs=0.02)


def test_the_first_scores_after_the_run_in_are_counted(panel):
    result = counted(panel, MONTHS, columns=BY_PATIENT)
    end = pd.Timestamp(result.span.start)
    assert pd.Timestamp("2018-07-01") < end < pd.Timestamp("2019-03-01")
    assert f"before {end.date()}" in result.notices[0]
    firsts = panel.drop_duplicates("patient")
    whole = Period(result.windows)
    assert whole.tally().total == (firsts.time >= end).sum()
    assert whole.excluded == {
        "first score in the run-in": (firsts.time < end).sum(),
        "repeat score for the same patient": len(panel) - len(firsts),
    }
    everyone = counted(panel, MONTHS, columns=BY_PATIENT, reading={"run_in": 0})
    assert Period(everyone.windows).tally().total == len(firsts)


@pytest.mark.parametrize("first", [3, 68])
def test_a_window_is_the_same_wherever_the_count_begins(panel, tmp_path, first):
    expected = counted(panel, MONTHS, columns=BY_PATIENT).windows[first:]
    for source in (panel, sqlite_source(tmp_path / "w.db", panel)):
        found = counted(source, MONTHS[first:], columns=BY_PATIENT).windows
        assert [(c.days, c.excluded) for c in found] == [(c.days, c.excluded) for c in expected]


def test_indexes_spare_a_recent_count_the_scan_of_all_history(database_url, monkeypatch):
    frame = visits("2010-01-01", "2024-01-01", monthly=200)
    load(database_url, "panel", "patient int, time date, score float8, treated int", frame)
    queries, stream = [], Database._stream
    monkeypatch.setattr(
        Database, "_stream", lambda *given: queries.append(given[-1]) or stream(*given)
    )
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute("CREATE INDEX ON panel (time); CREATE INDEX ON panel (patient)")
        connection.execute("SET random_page_cost = 1.1")
        source = {"url": database_url, "table": "panel"}
        found = counted(source, MONTHS[-1:], columns=BY_PATIENT)
        (query,) = queries
        plan = "\n".join(line for (line,) in connection.execute(f"EXPLAIN {query}"))
    assert "Seq Scan on panel" not in plan
    assert_same(found, counted(frame, MONTHS[-1:], columns=BY_PATIENT))


def test_a_closed_panel_is_refused_until_its_first_scores_are_vouched_for(panel):
    closed = panel[panel.patient.isin(panel.patient[panel.time < "2018-06-01"])]
    with pytest.raises(SourceError, match="run_in"):
        counted(closed, columns=BY_PATIENT)
    assert counted(closed, columns=BY_PATIENT, reading={"run_in": 0}).windows[0].tally().total


@pytest.mark.parametrize(("hours", "copies"), [(1, 1), (24, 1), (4, 2)])
def test_a_stream_is_refused_until_repeats_is_set(hours, copies):
    frame = pd.DataFrame({"patient": np.repeat(range(30), 3), "score": 0.2, "treated": 0})
    frame["time"] = pd.Timestamp("2022-01-01 08:00") + pd.to_timedelta(
        frame.patient * 24 + np.tile([0, hours, 2 * hours], 30), unit="h"
    )
    frame = pd.concat([frame] * copies)
    with pytest.raises(SourceError, match=r'repeats="stream".*repeats="first"'):
        counted(frame, columns=BY_PATIENT)
    chosen = counted(frame, columns=BY_PATIENT, reading={"repeats": "first"})
    assert chosen.windows[0].tally().total == 30


def test_rows_loaded_twice_are_no_stream(panel):
    once = panel.drop_duplicates("patient")
    assert counted(pd.concat([once] * 2), columns=BY_PATIENT).windows[0].tally().total == len(once)


def test_windows_dropped_as_a_run_in_are_as_the_query_would_give_them(panel):
    settings = {"columns": BY_PATIENT, "reading": {"run_in": "181d"}}
    dropped = counted(panel, MONTHS, **settings)
    assert dropped.span.start == MONTHS[6].start
    # With no window after the run-in, the query itself leaves its scores out.
    by_query = counted(panel, MONTHS[:6], **settings).windows
    assert all(counts.excluded["first score in the run-in"] for counts in by_query)
    assert [vars(counts) for counts in dropped.windows[:6]] == [vars(one) for one in by_query]
