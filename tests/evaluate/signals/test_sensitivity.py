"""What size of change would have been seen, and how long one takes to see."""

import numpy as np
import pytest

from monitor.counts import EVERYONE
from monitor.evaluate.baseline.sensitivity import waits
from monitor.evaluate.evidence import Evidence
from monitor.evaluate.signals.types import CannotJudge, SignalKind
from tests.support.hospital import BASELINE_END, Practice, changing, judge, simulate


@pytest.mark.parametrize(("monthly", "months"), [(30, 36), (31, 1), (400, 1)])
def test_thin_data_cannot_reassure(monthly, months):
    signals = judge(simulate(1, Practice(monthly), years=2 + months / 12))
    assert signals.cannot_judge == {SignalKind.DRIFT: CannotJudge.LOW_POWER}


@pytest.mark.parametrize(("monthly", "months"), [(400, 6), (2_000, 1), (200, 12)])
def test_enough_steady_data_is_judged(monthly, months):
    signals = judge(simulate(1, Practice(monthly), years=2 + months / 12))
    assert (signals.active, signals.cannot_judge) == ([], {})


def first_alarm(seed, size, months):
    practice = changing(Practice(400), on=BASELINE_END, shift=size)
    record = simulate(seed, practice, years=2 + months / 12)
    active = Evidence(record, record.baselines[0]).timelines[EVERYONE][1].at_close
    return next((number for number, alarm in enumerate(active, 1) if alarm), np.inf)


def test_the_change_said_to_be_detectable_is_found_and_half_of_it_is_not():
    size = judge(simulate(0, Practice(400), years=2.25)).sensitivity.log_odds
    assert np.mean([first_alarm(seed, size, 3) <= 3 for seed in range(30)]) >= 0.75
    assert np.mean([first_alarm(seed, size / 2, 3) <= 3 for seed in range(30)]) < 0.5


def test_the_wait_given_in_advance_is_the_one_that_follows():
    record = simulate(0, Practice(400), years=2)
    evidence = Evidence(record, record.baselines[0])
    wait = waits(evidence.test, evidence.drift_rule(evidence.test))[1]
    delays = [first_alarm(seed, np.log(wait.odds_ratio), 12) for seed in range(30)]
    assert np.median(delays) == pytest.approx(wait.usually, abs=1)
    assert np.quantile(delays, 0.8) <= wait.nearly_always
    more = Practice(shift=np.log(wait.odds_ratio)).treated_share - Practice().treated_share
    assert wait.per_1000 == pytest.approx(1000 * more, abs=5)
