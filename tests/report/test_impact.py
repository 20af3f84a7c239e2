import numpy as np
import pandas as pd
import pytest

import monitor
from monitor.evaluate.findings import evaluate
from monitor.report.text import first_screen
from monitor.views.model import View
from tests.support.alerted import Practice, flat, followed, go_live, habit

FOLLOWED = Practice(followed(0.4, 0.1), 0.1)


def answer(record):
    lines = (
        line for line in first_screen(View(evaluate(record))) if line.startswith("Is the alert")
    )
    return next(lines, "").removeprefix("Is the alert followed? ")


def live(practice, **settings):
    return go_live(np.random.default_rng(0), lambda day: practice, months=24, **settings)


def test_the_first_screen_gives_the_jump_in_patients():
    record = live(FOLLOWED)
    size = View(evaluate(record)).alert_effect.now.treatment.size
    assert size.low < FOLLOWED.jump < size.high
    said = f"Yes. Of 100 patients just above 10% in 2021, {100 * size.value:.0f} more are treated"
    assert answer(record).startswith(said)


def test_an_alert_that_is_ignored_gets_no_yes():
    assert answer(live(Practice(habit, 0.1))).startswith(("Not clearly.", "Hardly, if at all."))


def test_a_jump_that_was_there_before_is_not_credited_to_the_alert():
    record, rng = live(FOLLOWED), np.random.default_rng(1)
    for counts in record.closed[:12]:
        counts.tallies[next(iter(counts.tallies))] = FOLLOWED.tally(rng, 2_000)
    assert answer(record).startswith("Treatment jumps there, but it did before the alert too.")


def test_the_question_is_left_out_until_an_operating_point_is_in_force():
    assert answer(live(FOLLOWED, operating_point={"from": "2030-01-01", "value": 0.1})) == ""


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda f: f.assign(score=f.score.mask(f.index < 500, 0.1)), "scores pile up"),
        (lambda f: f[(f.score < 0.1) | (f.index < 100)], "too few patients score near"),
        (lambda f: f.assign(score=(f.score * 20).round() / 20), "too few values"),
        (
            lambda f: f.assign(
                treated=f.treated.mask(f.score.between(0.09, 0.1) & (f.index < 200), 1)
            ),
            "a small count",
        ),
    ],
)
def test_the_report_says_why_there_is_no_jump(spoil, reason):
    scores, treated = Practice(flat(0, 0.6, 0.1)).rows(np.random.default_rng(0), 24_000)
    frame = spoil(pd.DataFrame({"score": scores, "treated": treated.astype(int)}))
    page = monitor.analyze(frame, "score", "treated", operating_point=0.1).report()
    assert reason in page.split("That cannot be measured: ")[1][:150]
