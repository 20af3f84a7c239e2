from dataclasses import replace
from datetime import date

import pytest

from benchmarks.drift_cases import LOWER, OUTCOMES, SICKER
from monitor.demo.simulation import AFTER_2013
from monitor.evaluate.signals.types import SignalKind
from tests.support.hospital import (
    Practice,
    active_signal,
    after,
    changing,
    judge,
    model_of,
    simulate,
)

USUAL = Practice(2_000)


def kinds(record):
    return [signal.kind for signal in judge(record).active]


@pytest.mark.parametrize(
    ("changes", "direction"),
    [
        (SICKER, "higher"),
        ({"mu": -4}, "lower"),
        ({"sigma": 1.6}, "wider"),
        ({"sigma": 0.8}, "narrower"),
    ],
)
def test_a_shift_in_scores_has_its_own_signal_and_is_no_drift(changes, direction):
    (signal,) = judge(simulate(1, changing(USUAL, **changes))).active
    assert signal.kind is SignalKind.SCORE_SHIFT
    assert (signal.facts["direction"], signal.facts["since"]) == (direction, "2023-01-01")
    assert signal.facts["baseline_median"] == pytest.approx(0.03, abs=0.002)


@pytest.mark.parametrize("monthly", [400, 2_000])
def test_a_slightly_wider_spread_is_no_news(monthly):
    practice = changing(Practice(monthly), mu=AFTER_2013.mu, sigma=AFTER_2013.sigma)
    assert not any(
        active_signal(simulate(seed, practice), SignalKind.SCORE_SHIFT) for seed in range(10)
    )


def test_scores_that_leave_the_baselines_range_are_a_shift_and_no_drift():
    assert kinds(simulate(2, changing(replace(USUAL, sigma=0.2), mu=0))) == [SignalKind.SCORE_SHIFT]


class TestCalibration:
    def test_more_outcomes_at_the_same_score_are_seen(self):
        record = simulate(3, changing(USUAL, outcome_shift=0.5), model_of(**OUTCOMES))
        (signal,) = judge(record).active
        assert signal.kind is SignalKind.CALIBRATION_DRIFT
        assert signal.change.log_odds == pytest.approx(0.5, abs=0.1)

    def test_outcomes_spared_by_more_treatment_are_no_miscalibration(self):
        record = simulate(4, changing(Practice(50_000), shift=3), model_of(**OUTCOMES))
        assert kinds(record) == [SignalKind.DRIFT]

    def test_it_waits_for_the_outcomes_follow_up(self):
        model = model_of(**OUTCOMES | {"outcome_follow_up": "1y"})
        record = simulate(5, changing(USUAL, outcome_shift=0.8), model)
        assert judge(after(record, 30)).cannot_judge == {
            SignalKind.CALIBRATION_DRIFT: "baseline_open"
        }
        assert kinds(after(record, 48)) == []
        assert kinds(after(record, 50)) == [SignalKind.CALIBRATION_DRIFT]

    @pytest.mark.parametrize("shift", [-30, 30], ids=["no outcomes", "only outcomes"])
    def test_a_dead_outcome_feed_is_no_miscalibration(self, shift):
        practice = changing(USUAL, until=date(2023, 7, 1), outcome_shift=shift)
        record = simulate(9, practice, model_of(**OUTCOMES))
        during = judge(after(record, 40))
        assert (during.active, during.cannot_judge) == (
            [],
            {SignalKind.CALIBRATION_DRIFT: "outcomes_silent"},
        )
        assert (kinds(after(record, 44)), judge(record).cannot_judge) == ([], {})

    def test_without_a_follow_up_it_raises_nothing(self):
        model = model_of(columns=OUTCOMES["columns"])
        signals = judge(simulate(6, changing(USUAL, outcome_shift=0.8), model))
        assert signals.cannot_judge == {SignalKind.CALIBRATION_DRIFT: "no_outcome_follow_up"}
        assert not signals.active


class TestTolerance:
    def gap(self, practice, point=0.075, **alarms):
        record = simulate(7, practice, model_of(operating_point=point, alarms=alarms), years=4)
        return active_signal(record, SignalKind.OPERATING_POINT_GAP)

    def test_a_threshold_clearly_outside_it_is_signalled(self):
        assert self.gap(USUAL, tolerance="10%").facts["side"] == "above"
        assert self.gap(USUAL, tolerance="20%") is None
        assert self.gap(USUAL) is None

    def test_it_may_apply_to_the_treatment_rate_threshold(self):
        assert (
            self.gap(USUAL, tolerance="2%", tolerance_on="treatment_rate").facts["side"] == "below"
        )
        assert self.gap(USUAL, tolerance="5%", tolerance_on="treatment_rate") is None

    def test_a_threshold_that_is_never_reached_is_outside_it(self):
        assert self.gap(replace(USUAL, majority=3), tolerance="10%").facts["side"] == "above"

    def test_it_stands_until_the_threshold_itself_is_inside(self):
        model = model_of(alarms={"tolerance": "9%"})
        record = simulate(8, changing(USUAL, **LOWER), model, years=4)
        history = [
            bool(active_signal(after(record, n), SignalKind.OPERATING_POINT_GAP))
            for n in range(36, 49)
        ]
        assert history == sorted(history, reverse=True)
        assert (history[0], history[-1]) == (True, False)

    def test_only_windows_under_the_present_operating_point_count(self):
        points = [{"value": 0.23}, {"from": "2023-10-01", "value": 0.1}]
        practice = changing(USUAL, on=date(2023, 10, 1), majority=0.1)
        assert self.gap(practice, points, tolerance="3%") is None
