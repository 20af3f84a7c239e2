import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

import monitor
from tests.support.alerted import Practice, followed, habit
from tests.support.site import Site, command

FOLLOWED = Practice(followed(0.5, 0.1), 0.1)
POINT = {"from": "2021-01-01", "value": "10%"}


@pytest.fixture(scope="module")
def frame():
    """A year of habit, then half a year of an alert whose treatments halve the outcome."""
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", "2021-06-30").repeat(80)
    scores, _ = FOLLOWED.rows(rng, len(days))
    chance = np.where(days >= "2021-01-01", FOLLOWED.curve(scores), habit(scores))
    treated = rng.random(len(days)) < chance
    event = rng.random(len(days)) < scores * np.where(treated, 0.5, 1)
    return pd.DataFrame({"day": days, "score": scores, "treated": treated * 1, "event": event * 1})


def test_impact_gives_the_jump_before_and_after_go_live(frame):
    given = {"time": "day", "outcome": "event", "split": "2021-01-01", "operating_point": POINT}
    results = monitor.analyze(frame, "score", "treated", **given)
    before, after = results.impact
    assert [(row.cutoff, row.in_force) for row in results.impact] == [(0.1, "no"), (0.1, "yes")]
    assert before.treatment_jump_low < 0 < before.treatment_jump_high
    assert after.treatment_jump_low < FOLLOWED.jump < after.treatment_jump_high
    assert after.outcome_jump_low < -0.05 * FOLLOWED.jump < after.outcome_jump_high
    assert [row.form for row in results.fits if row.selected] == ["log", "step"]
    shown = results.alert_effect.now.treatment.size.value
    assert shown == pytest.approx(after.treatment_jump, abs=5e-4)


def test_the_command_prints_it_for_people_and_for_programs(frame, tmp_path):
    frame.query("day >= '2021'").to_csv(path := tmp_path / "live.csv", index=False)
    given = ["analyze", path, "--score", "score", "--treated", "treated", "--show", "impact"]
    (row,) = json.loads(command(*given, "--operating-point", "10%", "--format", "json").out)
    assert (row["treatment_jump_status"], row["outcome_jump"]) == ("ok", None)
    assert f"{100 * row['treatment_jump']:+.1f}" in command(*given, "--operating-point", "10%").out
    assert "needs an operating point" in command(*given).err
    assert "operating point" not in command(*given[: given.index("--show")]).err


def test_a_backfill_equals_a_history_built_cycle_by_cycle(frame, tmp_path):
    at_once, monthly = (Site(tmp_path / name, frame, operating_point=POINT) for name in "ab")
    at_once.do("run", "--as-of", "2021-07-01")
    for month in range(1, 8):
        monthly.do("run", "--as-of", f"2021-{month:02}-01")
    assert at_once.history() == monthly.history()
    assert at_once.history("--show", "impact") == monthly.history("--show", "impact")
    assert "treated per 100" in monthly.do("status")
    assert [row["form"] for row in monthly.history(selected=True)] == ["log"] * 12 + ["step"] * 6


def test_chart_review_lists_the_untreated_from_the_selected_curves_threshold(frame, tmp_path):
    live = frame.query("day >= '2021'").assign(patient=lambda rows: rows.index)
    columns = {"time": "day", "score": "score", "treated": "treated", "patient": "patient"}
    baseline = {"start": "2021-01-01", "end": "2021-04-01"}
    site = Site(tmp_path, live, columns=columns, baseline=baseline, operating_point=POINT)
    site.do("run", "--as-of", "2021-07-01")
    site.do("review", "-o", path := tmp_path / "review.csv")
    listed = {int(row["patient"]) for row in csv.DictReader(io.StringIO(path.read_text()))}
    assert listed & set(live.query("treated == 0").patient) == set(
        live.query("treated == 0 and score >= 0.1").patient
    )
