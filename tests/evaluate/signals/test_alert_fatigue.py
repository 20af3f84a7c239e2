from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import pytest

from monitor.evaluate.findings import evaluate
from monitor.evaluate.signals.types import SignalKind
from monitor.report.mail import render_mail
from monitor.report.text import first_screen
from monitor.views.model import View
from monitor.views.summary import Provenance
from monitor.windows import Window
from tests.support.alerted import LIVE, Practice, followed, go_live
from tests.support.hospital import active_signal, after

FADES = date(2022, 1, 1)


def history(before, later, seed=0, until=date.max, **settings):
    def practice(day):
        return Practice(followed(later if FADES <= day < until else before, 0.1), 0.1)

    return go_live(np.random.default_rng(seed), practice, **settings)


def fatigue(record):
    return active_signal(record, SignalKind.ALERT_FATIGUE)


@pytest.mark.parametrize("window", ["week", "month", "quarter"])
def test_a_jump_that_fades_is_raised_with_its_start_and_sizes(window):
    facts = fatigue(history(0.6, 0.1, window=window)).facts
    assert abs(date.fromisoformat(facts["since"]) - FADES).days < 45
    # Habit treats 35% at the operating point, so the jump is 65% of the share who follow.
    assert (facts["earlier_jump"], facts["jump"]) == pytest.approx((0.39, 0.065), abs=0.06)


@pytest.mark.parametrize(("before", "later"), [(0.3, 0.3), (0, 0), (0.1, 0.5), (0.5, 0.42)])
def test_a_jump_that_holds_grows_or_dips_a_little_is_not(before, later):
    assert not any(fatigue(history(before, later, seed)) for seed in range(4))


def test_each_cycle_says_what_a_backfill_says_of_it():
    whole = history(0.6, 0.1)
    raised = fatigue(whole).raised
    for closed in range(22, 32):
        record = after(whole, closed)
        signal = fatigue(record)
        assert (signal and signal.raised) == (
            raised if record.closed[-1].window.end >= raised else None
        )


def test_it_ends_when_the_jump_comes_back():
    record = history(0.6, 0.1, until=date(2022, 7, 1))
    assert fatigue(after(record, 30)) and not fatigue(record)


def test_it_ends_when_the_faded_practice_is_accepted():
    accepted = [Window(FADES, date(2022, 10, 1))]
    assert not fatigue(replace(history(0.6, 0.1), accepted=accepted))


def test_moving_the_operating_point_is_no_fatigue_and_the_report_says_whether_practice_moved():
    points = [{"from": LIVE, "value": 0.1}, {"from": FADES, "value": 0.05}]

    def said(cutoff):
        def practice(day):
            return Practice(followed(0.4, cutoff if day >= FADES else 0.1), 0.1)

        record = go_live(np.random.default_rng(0), practice, operating_point=points)
        assert not fatigue(record)
        return " ".join(first_screen(View(evaluate(record))))

    assert "moved from 10% on 1 Jan 2022, and practice moved with it" in said(0.05)
    assert "at 10%, and has not clearly moved" in said(0.1)


def test_the_first_screen_words_it():
    text = " ".join(first_screen(View(evaluate(history(0.6, 0.1)))))
    assert "The alert is followed less than it was" in text
    assert "Is the alert followed? Less than it was." in text


def test_a_fade_back_to_the_baseline_is_not_called_no_change_and_its_mail_shows_the_jump():
    view = View(evaluate(history(0.6, 0.0)))
    made = Provenance(datetime(2023, 1, 1, tzinfo=UTC), "1", "0", "a file", 1)
    mail = render_mail(view, made, [], [])
    text = " ".join(mail.get_body(("plain",)).get_content().split())
    assert "It did earlier: a drift alert ran until" in text and "has faded, though" in text
    assert "The jump over time" in mail.get_body(("html",)).get_content()
