"""Rows that are left out must not bias the result unseen."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from monitor.counts import EVERYONE
from monitor.errors import SourceError
from monitor.store import codec
from monitor.windows import ALL_TIME, Unit
from tests.support import wards
from tests.support.sources import COLUMNS, MONTHS, assert_same, counted, decisions, only

ROWS = decisions(3000)
TEXT = ROWS.astype(str)
LUCK = np.random.default_rng(1).random(len(ROWS))
IS_TREATED, IN_MARCH = ROWS.treated == 1, ROWS.time.dt.month == 3
RUNNING = {"known_levels": [EVERYONE]}  # a later cycle of the daemon
DATED = {"columns": {"time": "time", "score": "score", "treated_at": "given"}, "follow_up": "1d"}


def spoilt(column, where, value, rows=TEXT):
    return rows.assign(**{column: rows[column].mask(where, value)})


@pytest.mark.parametrize(
    ("column", "value", "named"),
    [
        ("score", "", "blank"),
        ("score", "see note", '"see note"'),
        ("score", "-1", '"-1"'),
        ("time", "", "blank"),
        ("time", "1900-01-01", '"1900-01-01"'),
    ],
)
def test_losing_a_tenth_of_the_treated_stops_the_count_and_names_the_value(column, value, named):
    with pytest.raises(SourceError, match=f'treated more often.*"{column}".*{named}'):
        only(spoilt(column, IS_TREATED & (LUCK < 0.1), value))


def test_every_engine_finds_the_bias_and_the_advice_settles_it(as_text):
    lost = IS_TREATED & (LUCK < 0.1)
    source = as_text(spoilt("score", lost, "pending"))
    with pytest.raises(SourceError, match="score=pending"):
        only(source)
    result = counted(source, reading={"missing_values": "score=pending"})
    assert result.windows[0].rejected == {"score missing": lost.sum()}
    assert "treated more often" in result.notices[0]


@pytest.mark.parametrize("scale", ["probability", "points"])
@pytest.mark.parametrize("column", ["time", "score", "treated"])
def test_rows_lost_at_random_stop_nothing(column, scale):
    result = counted(spoilt(column, LUCK < 0.3, ""), MONTHS, scale=scale)
    assert sum(counts.tally().total for counts in result.windows) == (LUCK >= 0.3).sum()
    assert not result.notices


def test_a_clear_difference_that_cannot_move_the_result_stops_nothing():
    assert not counted(spoilt("score", IS_TREATED & (LUCK < 0.03), "")).notices


def test_unknown_flags_at_high_scores_stop_the_count():
    with pytest.raises(SourceError, match="higher scores"):
        only(spoilt("treated", (ROWS.score > 0.15) & (LUCK < 0.3), ""))


def test_a_listed_flag_may_have_a_tenth_of_unknown_values():
    rows, lists = spoilt("treated", LUCK < 0.1, "UNK"), {"treated_values": 1, "untreated_values": 0}
    assert only(rows, reading=lists).rejected == {"treated flag unreadable": (LUCK < 0.1).sum()}
    assert only(rows, reading={"missing_values": "unk"}).tally().total == (LUCK >= 0.1).sum()
    with pytest.raises(SourceError, match="not a yes-or-no flag"):
        only(rows, reading=lists | {"treated_values": "yes"})


@pytest.mark.parametrize(("share", "cause"), [(0.1, "treated more often"), (0.5, "more fields")])
def test_unquoted_commas_in_the_notes_of_the_treated_stop_the_count(share, cause, tmp_path):
    rows = ROWS.assign(note=np.where(IS_TREATED & (share > LUCK), "started;seen", "none"))
    (tmp_path / "d.csv").write_text(rows.to_csv(index=False).replace(";", ", "))
    with pytest.raises(SourceError, match=f"{cause}.*in quotes"):
        only(tmp_path / "d.csv")


@pytest.mark.parametrize("cap", [0.2, 0.45])
def test_scores_written_as_limits_stop_the_count(cap):
    with pytest.raises(SourceError, match=f'">{cap}".*exact scores'):
        only(spoilt("score", ROWS.score > cap, f">{cap}"))


def test_treatment_times_that_cannot_be_read_are_described_and_never_quoted():
    odd = ROWS.time.dt.strftime("%j of %Y")
    rows = TEXT.assign(given=TEXT.time.mask(LUCK < 0.1, odd).where(IS_TREATED))
    with pytest.raises(SourceError, match=r'many of the treated.*"999 x 9999"') as raised:
        only(rows, **DATED)
    assert "2022" not in str(raised.value)


def test_a_stream_that_loses_a_fifth_of_its_treated_stays_stops_the_count():
    scores, orders, _ = wards.eras((2, {}), monthly=700, every=480)
    rows = wards.with_orders(scores, orders).astype(str)
    settings = wards.SETTINGS | {"columns": wards.SETTINGS["columns"] | {"treated_at": "ordered"}}

    def losing(share):
        is_lost = scores.stay.isin(orders.stay.sample(frac=share, random_state=0))
        return counted(spoilt("ordered", is_lost, "see note", rows), **settings)

    assert not losing(0.02).notices
    with pytest.raises(SourceError, match=r'many of the treated.*"see note"'):
        losing(0.2)


def test_a_stream_stops_if_it_loses_the_scores_that_prompted_treatment(as_text):
    frame = wards.with_orders(*wards.eras((1, {}), monthly=900, every=720)[:2])
    settings = wards.SETTINGS | {"columns": wards.SETTINGS["columns"] | {"treated_at": "ordered"}}
    prompted = (frame.ordered - frame.time).between(pd.Timedelta(0), pd.Timedelta("15min"))
    rows, luck = frame.astype(str), np.random.default_rng(3).random(len(frame))
    is_warming_up = ~frame.stay.duplicated() & frame.stay.duplicated(keep="last") & ~prompted
    harmless = (luck < 0.1) | is_warming_up | (frame.time > frame.ordered)
    assert not counted(spoilt("score", harmless, "", rows), **settings).notices
    with pytest.raises(SourceError, match=r"stays whose last score.*more often.*score=blank"):
        counted(as_text(spoilt("score", prompted & (luck < 0.3), "", rows)), **settings)


def with_events(kind, folder, windows=(ALL_TIME,), bad=("time", "see note", 0.04), **settings):
    """Ten events for each treated patient. A time in 25 is unreadable, which touches a third."""
    rows = ROWS.assign(mrn=ROWS.index)
    events = rows.loc[rows.index[IS_TREATED].repeat(10), ["mrn", "time"]].astype(str)
    is_bad = np.random.default_rng(2).random(len(events)) < bad[2]
    spoilt(bad[0], is_bad, bad[1], events).to_csv(folder / "events.csv", index=False)
    rows.to_csv(folder / "scores.csv", index=False)
    columns = COLUMNS | {"patient": "mrn", "treated": "treated" if kind == "outcome" else None}
    settings |= {"columns": columns, "follow_up": "1d", "outcome_follow_up": "1d"}
    events = {kind: {"file": folder / "events.csv", "time": "time"}}
    return counted(folder / "scores.csv", windows, events=events, **settings)


@pytest.mark.parametrize("kind", ["treatment", "outcome"])
@pytest.mark.parametrize("value", ["see note", ""])
def test_a_few_unreadable_events_that_touch_many_patients_stop_the_count(kind, value, tmp_path):
    bad, code = ("time", value, 0.04), f"time={value or 'blank'}"
    with pytest.raises(SourceError, match=f"events.{kind}.time.*biases.*{code}"):
        with_events(kind, tmp_path, bad=bad)
    result = with_events(kind, tmp_path, bad=bad, reading={"missing_values": code})
    tally = result.windows[0].tally()
    assert (tally.outcomes if kind == "outcome" else tally.treated).sum() == IS_TREATED.sum()


def test_events_with_no_patient_stop_the_count_until_they_are_declared(tmp_path):
    bad = "mrn", "", 0.1
    with pytest.raises(SourceError, match=r"events.treatment.patient.*is blank.*mrn=blank"):
        with_events("treatment", tmp_path, bad=bad)
    result = with_events("treatment", tmp_path, bad=bad, reading={"missing_values": "mrn=blank"})
    assert result.events["treatment events with no patient"] > 0


def test_old_unreadable_events_do_not_stop_a_running_model(tmp_path):
    result = with_events("treatment", tmp_path, MONTHS[-1:], request=RUNNING)
    assert result.windows[0].has_biased_rejections


@pytest.mark.parametrize("request_", [{}, RUNNING], ids=["backfill", "later cycle"])
def test_one_biased_month_is_marked_and_changes_no_other(request_):
    rows = spoilt("score", IN_MARCH & IS_TREATED & (LUCK < 0.5), "error")
    result, clean = counted(rows, MONTHS, request=request_), counted(TEXT, MONTHS)
    stored = [codec.decode(one.window, codec.encode(one)) for one in result.windows]
    assert [one.has_biased_rejections for one in stored] == [month == 2 for month in range(6)]
    assert all(codec.alike(stored[n], clean.windows[n]) for n in (0, 1, 3, 4, 5))
    assert '"error"' in result.notices[0]


def test_a_lasting_bias_does_not_stop_a_running_model():
    result = counted(spoilt("score", IS_TREATED & (LUCK < 0.3), ""), MONTHS[-2:], request=RUNNING)
    assert [one.has_biased_rejections for one in result.windows] == [True, True]


@pytest.mark.parametrize(("column", "value"), [("score", "55"), ("time", "?"), ("treated", "?")])
def test_a_running_model_goes_on_after_a_bad_night(column, value):
    days = list(Unit.DAY.windows(date(2022, 6, 28), date(2022, 6, 30)))
    rows = spoilt(column, ROWS.time.dt.date == days[0].start, value)
    bad, *later = counted(rows, days, request=RUNNING).windows
    assert bad.tally().total == 0
    assert sum(one.tally().total for one in later) == (ROWS.time >= "2022-06-29").sum()
    with pytest.raises(SourceError):  # but not if the column stays misread
        counted(spoilt(column, ROWS.time >= "2022-06-28", value), days, request=RUNNING)


IDS = 123_456_000_000 + np.arange(len(ROWS)) * 7919


@pytest.mark.parametrize(
    "ids",
    [
        [f"{n:.5E}" for n in IDS],
        [f"{n:.5E}".replace(".", ",") for n in IDS],
        IDS.round(-6),
        IDS.astype(np.float32),
        IDS * 1e6,
    ],
    ids=["exponent", "decimal comma", "saved again", "single precision", "past a double"],
)
def test_rounded_patient_ids_stop_the_count(ids):
    with pytest.raises(SourceError, match="has rounded"):
        only(ROWS.assign(mrn=ids), columns=COLUMNS | {"patient": "mrn"})


def test_long_ids_that_are_whole_are_read():
    for ids in (IDS, IDS.astype(float), [f"{n:.11e}" for n in IDS]):
        rows = ROWS.assign(mrn=ids)
        assert_same(counted(rows, columns=COLUMNS | {"patient": "mrn"}), counted(ROWS))
    twice = pd.concat([ROWS.assign(mrn=IDS)] * 2)
    assert only(twice, columns=COLUMNS | {"patient": "mrn"}).tally().total == len(ROWS)


def test_an_identifier_in_many_rows_is_not_taken_for_a_code():
    with pytest.raises(SourceError, match='look like "x9999999"'):
        only(spoilt("score", LUCK < 0.1, "MRN4417203"))
