"""Orders and outcomes in tables of their own, and `where`."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import monitor
from monitor.cli import app
from monitor.counts import Period
from monitor.errors import MonitorError
from tests.support import wards
from tests.support.postgres import load
from tests.support.site import Site
from tests.support.sources import MONTHS, assert_same, counted, decisions, sqlite_source

COLUMNS = {"time": "time", "score": "score", "patient": "csn"}
SETTINGS = {"follow_up": "6h", "outcome_follow_up": "48h", "timezone": "America/Chicago"}
LACTATE = {"time": "ordered_at", "where": {"kind": ["Lactate, venous", "o'lac%"]}}
TRANSFER = {"time": "moved_at", "patient": "stay"}


@pytest.fixture(scope="module")
def tables():
    """The scores, the two tables of events, and the same joined by pandas."""
    rng = np.random.default_rng(1)
    scores = decisions().drop(columns="treated").assign(csn=range(1, 601), model="sepsis")
    scores = scores[~scores.time.between("2022-03-09", "2022-03-15")]

    def after(n):
        rows = scores.sample(n, replace=True, random_state=rng)
        return rows.csn.array, (
            rows.time + pd.to_timedelta(rng.integers(-2, 60, n) * 13, "min")
        ).array

    orders = pd.DataFrame(dict(zip(("csn", "ordered_at"), after(500), strict=True)))
    orders["kind"] = rng.choice(["LACTATE, VENOUS ", "o'lac%", "troponin"], 500)
    strangers = orders.head(40).assign(csn=range(9000, 9040), kind="o'lac%")
    orders = pd.concat([orders, orders.head(60), strangers], ignore_index=True)
    transfers = pd.DataFrame(dict(zip(("stay", "moved_at"), after(90), strict=True)))
    transfers["moved_at"] += pd.to_timedelta(rng.choice([0, 0, 3], 90), "D")

    first = orders[orders.kind != "troponin"].groupby("csn").ordered_at.min()
    waited = scores.csn.map(transfers.groupby("stay").moved_at.min()) - scores.time
    outcome = (waited <= pd.Timedelta("48h")).astype(float).mask(waited < pd.Timedelta(0))
    joined = scores.assign(started=scores.csn.map(first), outcome=outcome)
    others = scores.assign(model="falls", score=scores.score * 300)
    return pd.concat([others, scores]), orders, transfers, joined


def in_files(tables, folder):
    scores, orders, transfers, _ = tables
    duckdb.from_df(scores).write_parquet(str(folder / "scores.parquet"))
    orders.assign(csn=orders.csn.map("{:08}".format)).to_csv(folder / "orders.csv", index=False)
    transfers.astype({"stay": float}).to_csv(folder / "transfers.csv", index=False)
    names = "scores.parquet", "orders.csv", "transfers.csv"
    return [{"file": folder / name} for name in names]


def count_with(source, orders, transfers, treatment=LACTATE):
    events = {"treatment": orders | treatment, "outcome": transfers | TRANSFER}
    source = source | {"where": {"model": "sepsis"}}
    return counted(source, MONTHS, columns=COLUMNS, events=events, **SETTINGS)


def test_the_join_gives_what_a_table_joined_beforehand_does(tables, tmp_path):
    found = count_with(*in_files(tables, tmp_path))
    columns = COLUMNS | {"treated_at": "started", "outcome": "outcome"}
    expected = counted(tables[3], MONTHS, columns=columns, **SETTINGS)
    for got, wanted in zip(found.windows, expected.windows, strict=True):
        np.testing.assert_allclose(got.tally().measures, wanted.tally().measures)
        assert got.excluded == wanted.excluded
    assert Period(found.windows).excluded["treated before the score"] > 0
    assert Period(found.windows).noted["an outcome before the score"] > 0

    orders = tables[1][tables[1].kind != "troponin"]
    known = orders[orders.csn < 9000]
    assert {k: n for k, n in found.events.items() if k.startswith("treatment")} == {
        "treatment events that are a scored patient's first": known.csn.nunique(),
        "treatment events after the patient's first": known.csn.duplicated().sum(),
        "treatment events of patients with no score": 40,
    }


def test_every_engine_gives_the_same_counts(tables, tmp_path, database_url):
    expected = count_with(*in_files(tables, tmp_path))
    types = {
        "scores": "time timestamp, score float8, sex text, site text, csn int, model text",
        "orders": "csn bigint, ordered_at timestamp, kind text",
        "transfers": "stay varchar(20), moved_at timestamp",
    }
    for (name, columns), frame in zip(types.items(), tables, strict=False):
        load(database_url, name, columns, frame)
        sqlite = sqlite_source(tmp_path / "w.db", frame, name)["url"]
    query = {"query": "WITH t AS (SELECT * FROM transfers) SELECT * FROM t;"}
    for url in (database_url, sqlite):
        found = count_with({"url": url, "table": "scores"}, {"table": "orders"}, query)
        assert_same(found, expected)
        assert found.events == expected.events


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"patient": "ordered_at"}, r"events.treatment.patient: No value .* has a score"),
        ({"time": "kind"}, r'events.treatment.time: In 100% of the rows, "kind" is not a date'),
        ({"time": "orderd_at"}, r'events.treatment.time: .* Did you mean "ordered_at"'),
        ({"where": {"kind": "lactat"}}, r'events.treatment.where: No row has that value of "kind"'),
        ({"file": "missing.csv"}, r"events.treatment.file: There is no file"),
    ],
)
def test_a_table_of_events_that_is_misread_is_refused(tables, tmp_path, change, message):
    with pytest.raises(MonitorError, match=message):
        count_with(*in_files(tables, tmp_path), LACTATE | change)


def test_python_and_the_command_line_take_events(tables, tmp_path):
    scores, orders, transfers, joined = tables
    events = {
        "treatment": {"table": orders, **LACTATE},
        "outcome": {"table": transfers, **TRANSFER},
    }
    results = monitor.analyze(
        scores, **COLUMNS, where={"model": "sepsis"}, events=events, **SETTINGS
    )
    expected = monitor.analyze(joined, **COLUMNS, treated_at="started", **SETTINGS)
    assert (results.fits[0].n, results.fits[0].treated) == (
        expected.fits[0].n,
        expected.fits[0].treated,
    )
    assert "outcome follow-up not ended" in {row.reason for row in results.left_out}

    source, file, _ = (str(one["file"]) for one in in_files(tables, tmp_path))
    options = "--score score --time time --patient csn --where model=sepsis --follow-up 6h"
    options += " --treatment-time ordered_at --treatment-where kind=o'lac% --show left-out"
    shown = CliRunner().invoke(app, ["analyze", source, "--treatments", file, *options.split()])
    assert "treatment events of patients with no score" in shown.output


@pytest.mark.parametrize("repeats", ["first", "stream"])
def test_review_lists_the_patients_that_the_join_finds(tmp_path, repeats):
    scores, orders, _ = wards.eras((4, {}), monthly=150, every=480, unprompted=0.1)
    orders.to_csv(tmp_path / "orders.csv", index=False)
    settings = wards.SETTINGS | {
        "events": {"treatment": {"file": "orders.csv", "time": "time"}},
        "reading": {"repeats": repeats, "run_in": 0},
        "baseline": {"start": "2020-01-01", "end": "2020-03-01"},
        "data_through": "2020-06-01",
    }
    site, listed = Site(tmp_path, scores, **settings), tmp_path / "review.csv"
    site.do("run")
    cutoffs = "--treated-below", "8%", "--untreated-from", "12%"
    site.do("review", "--from", "2020-02-01", "--until", "2020-05-01", *cutoffs, "-o", listed)

    frame = wards.with_orders(scores, orders)
    first = frame.drop_duplicates("stay").set_index("stay")
    stays = first.assign(treated=first.ordered - first.time <= pd.Timedelta("6h"))
    stays = wards.intervals(frame) if repeats == "stream" else stays
    stays = stays[first.time >= "2020-02-01"]
    wanted = stays[np.where(stays.treated, stays.score < 0.08, stays.score >= 0.12)]
    found = pd.read_csv(listed).set_index("patient").sort_index()
    assert found.score.to_dict() == pytest.approx(wanted.score.to_dict())
    assert list(found.finding == "possible commission") == list(wanted.treated)
    assert found.finding.nunique() == 2
