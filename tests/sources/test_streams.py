"""A stream of scores, counted by stay, against the same worked out by pandas."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import monitor
from monitor.cli import app
from monitor.config.load import load_config
from monitor.counts import Level, Period
from monitor.errors import MonitorError
from monitor.stats.alert_burden import Counted, total, waits
from monitor.store.codec import alike, decode, encode
from monitor.windows import Unit
from tests.support import wards
from tests.support.postgres import load
from tests.support.sources import counted, sqlite_source

MONTHS = list(Unit.MONTH.windows(date(2020, 1, 1), date(2020, 4, 30)))


@pytest.fixture(scope="module")
def tables():
    scores, orders, transfers = wards.eras((3, {}), monthly=150, every=240, unprompted=0.03)
    # A stay can move to another ward, and some began with an order.
    scores["ward"] = np.where((scores.stay + scores.time.dt.day // 9) % 2, "East", "West")
    scores["version"] = np.where(scores.time < "2020-03-05", "v9", "v10")
    orders.loc[:2, "time"] -= pd.Timedelta("30D")
    return scores, orders, transfers


def count_with(source, orders, transfers, windows=MONTHS, version=None, **request):
    columns = wards.SETTINGS["columns"] | {"clinician": "team", "version": version}
    events = {"treatment": orders | {"time": "time"}, "outcome": transfers | {"time": "time"}}
    settings = wards.SETTINGS | {"columns": columns, "events": events, "groups": ["ward"]}
    return counted(source, windows, outcome_follow_up="48h", request=request, **settings).windows


@pytest.fixture(scope="module")
def files(tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stream")
    for number, frame in enumerate(tables):
        frame.sample(frac=1, random_state=0).to_csv(folder / f"{number}.csv", index=False)
    return [{"file": folder / f"{number}.csv"} for number in range(3)]


@pytest.fixture(scope="module")
def windows(files):
    return count_with(*files)


def test_each_stay_counts_once_in_the_window_and_level_of_its_first_score(tables, windows):
    frame = wards.with_orders(*tables[:2])
    first = frame.groupby("stay").first()
    stays = wards.intervals(frame).assign(began=first.time, ward=first.ward)
    for counts in windows[:3]:
        for ward in ("East", "West"):
            own = stays[(stays.began.dt.month == counts.window.start.month) & (stays.ward == ward)]
            tally = counts.tally(Level("ward", ward))
            assert (tally.total, tally.total_treated) == (len(own), own.treated.sum())
            assert tally.score_sum.sum() == pytest.approx(own.score.sum())
            cells = tally.cells()
            assert np.nansum(cells.previous * cells.n) == pytest.approx(
                own.before[own.treated].sum()
            )
    whole = Period(windows)
    assert whole.excluded["treated before the score"] == 3
    assert whole.tally().total + sum(whole.excluded.values()) == len(frame)
    assert whole.panels().patients.sum() == len(stays)


@pytest.mark.parametrize("cutoff", [0.1, 0.07], ids=["operating point", "candidate"])
def test_alerts_and_outcomes_are_those_of_the_rows(tables, windows, cutoff):
    frame = wards.with_orders(*tables[:2])
    frame = frame[frame.stay.isin(wards.intervals(frame).index)]
    frame = frame[frame.time <= frame.groupby("stay").time.transform("min") + pd.Timedelta("14D")]
    frame = frame.assign(moved=frame.stay.map(tables[2].set_index("stay").time))
    by_stay, parts = frame.groupby("stay"), [counts.alerts for counts in windows if counts.alerts]
    alerts = frame[(frame.score >= cutoff) & ~(by_stay.score.shift() >= cutoff)]
    assert total(parts, cutoff, Counted.ALERTS) == len(alerts)
    assert total(parts, cutoff, Counted.STAYS) == alerts.stay.nunique()
    days = (by_stay.time.max() - by_stay.time.min()).sum() / pd.Timedelta("1D")
    assert sum(part.patient_days for part in parts) == pytest.approx(days, abs=0.01)
    first = alerts.drop_duplicates("stay")
    for what, event in ((Counted.TO_TREATMENT, first.ordered), (Counted.TO_OUTCOME, first.moved)):
        hours = ((event - first.time) / pd.Timedelta("1h")).loc[lambda hours: hours >= 0]
        found = waits(parts, cutoff, what)
        assert found.n == len(hours)
        assert found.quartiles[1] == pytest.approx(hours.quantile(0.5, "lower"), rel=0.06)

    peaks = frame[~(frame.time > frame.moved)].groupby("stay").score.max()
    tally = Period([counts.for_outcomes() for counts in windows]).tally()
    assert tally.score_sum.sum() == pytest.approx(peaks.sum())
    assert tally.outcomes.sum() == by_stay.moved.first().notna().sum()


@pytest.mark.parametrize("version", [None, "version"])
def test_every_engine_gives_the_same_counts_from_any_start(
    tables, files, tmp_path, postgres_url, version
):
    expected = count_with(*files, version=version)
    more = ", score float8, team int, ward text, version text"
    for name, frame in zip(("scores", "orders", "transfers"), tables, strict=True):
        load(postgres_url, name, "stay int, time timestamp" + more * (name == "scores"), frame)
        sqlite = sqlite_source(tmp_path / "w.db", frame, name)["url"]
    for url, first in ((postgres_url, 0), (postgres_url, 1), (sqlite, 1)):
        places = {"url": url, "table": "scores"}, {"table": "orders"}, {"table": "transfers"}
        found = count_with(*places, MONTHS[first:], version)
        assert all(map(alike, found, expected[first:], strict=True))


def test_a_stay_that_spans_a_change_of_version_is_not_read_on_two_scales(tables, files):
    found = count_with(*files, version="version")
    assert [counts.version for counts in found] == ["v9", "v9", "v10", "v10"]
    frame = wards.with_orders(*tables[:2])
    first = frame.groupby("stay").first()
    march = wards.intervals(frame[frame.stay.isin(first.index[first.time >= "2020-03-05"])])
    assert found[2].tally().total == len(march)


def test_a_stream_is_stored_whole(windows):
    for counts in (*windows, replace(windows[0], version="v2")):
        restored = decode(counts.window, encode(counts))
        assert alike(restored, counts)
        assert restored.version == counts.version
    assert len(decode(windows[0].window, encode(windows[0])).tally().moves.n) > 150


def test_a_stream_needs_the_time_of_treatment(tables):
    frame = wards.with_orders(*tables[:2])
    given = {"time": "time", "patient": "stay", "repeats": "stream", "follow_up": "6h"}
    with pytest.raises(MonitorError, match="which scores came before treatment"):
        monitor.analyze(frame.assign(treated=1), "score", "treated", **given)
    with pytest.raises(MonitorError, match="no time of day"):
        monitor.analyze(
            frame.assign(ordered=frame.ordered.dt.date), "score", treated_at="ordered", **given
        )


def test_init_proposes_the_join_and_check_previews_it(files, tmp_path):
    config, (scores, orders, _) = tmp_path / "config.yaml", (str(one["file"]) for one in files)
    run = CliRunner().invoke
    assert run(app, ["init", scores, "--treatments", orders, "-c", str(config)]).exit_code == 0
    model = load_config(config).only(None)
    assert (model.is_stream, model.columns.patient, model.columns.version) == (
        True,
        "stay",
        "version",
    )
    assert model.events.treatment.time == "time"
    shown = run(app, ["check", "-c", str(config)]).output
    assert "Treatment events that are a scored patient's first" in shown
    assert "0 windows would close" in shown  # its one quarter waits for the last stays


def test_an_outcome_flag_counts_on_a_score_that_is_neither_a_high_nor_the_last(tables):
    frame = wards.with_orders(*tables[:2])
    by_stay = frame.groupby("stay")
    is_ordinary = (frame.score < by_stay.score.cummax()) & (by_stay.cumcount(ascending=False) > 0)
    chosen = frame[is_ordinary & (frame.stay % 3 == 1) & (frame.stay > 9)].groupby("stay").head(1)
    frame["moved"] = frame.index.isin(chosen.index)
    windows = wards.by_month(frame, wards.model_of(columns={"outcome": "moved"}), 4)
    assert Period(windows).tally().outcomes.sum() == len(chosen) > 100


def test_a_code_for_missing_in_the_middle_of_a_stay_is_not_its_peak(tables):
    frame = wards.with_orders(*tables[:2])
    frame["score"] = (frame.score * 60).round()
    frame.loc[(frame.groupby("stay").cumcount() == 2) & (frame.stay % 10 == 0), "score"] = 999
    with pytest.raises(MonitorError, match='holds "999"'):
        wards.by_month(frame, wards.model_of(scale="points", operating_point=6), 4)
