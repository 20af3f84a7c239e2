"""Seasons and a shift between sites are no change in practice, and hide none."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from monitor.counts import EVERYONE, Level
from monitor.evaluate.findings import evaluate
from monitor.evaluate.signals.types import SignalKind
from monitor.report.text import first_screen
from monitor.stats.tally import pool
from monitor.views.model import View
from tests.support.hospital import (
    BASELINE_END,
    CHANGE,
    Practice,
    active_signal,
    after,
    changing,
    judge,
    model_of,
    seasonal,
    simulate,
    two_sites,
)

ONE_YEAR = {"baseline": {"start": date(2021, 1, 1), "end": BASELINE_END}}


@pytest.mark.parametrize(("settings", "years"), [({}, 5), (ONE_YEAR, 4)], ids=["24", "12"])
def test_a_fall_among_seasons_is_found_soon_and_stays_found(settings, years):
    delays = []
    for peak in range(12):
        practice = seasonal(2_000, peak=peak, majority=0.15)
        record = simulate(peak, practice, model_of(**settings), years)
        active = judge(record).drift[EVERYONE]
        changed = [counts.window for counts in record.closed if counts.window.start >= CHANGE]
        delays.append(changed.index(min(active)) + 1)
        assert active == set(changed[delays[-1] - 1 :])
    assert np.median(delays) <= 3


@pytest.mark.parametrize("window", ["week", "month", "quarter"])
def test_seasons_alone_raise_nothing(window):
    for peak in (1, 4, 9):
        signals = judge(simulate(peak, seasonal(2_000, peak=peak), model_of(window=window)))
        assert (signals.active, signals.drift[EVERYONE]) == ([], set())
        assert signals.has_seasons


def test_noise_is_not_taken_for_seasons():
    found = [judge(simulate(seed, Practice(2_000, noise=0.1), years=2)) for seed in range(10)]
    assert not any(signals.has_seasons for signals in found)


def test_a_rise_in_the_low_season_is_sized_against_the_same_months():
    record = after(simulate(1, seasonal(20_000, swing=0.5, peak=8, majority=0.15)), 39)
    findings = evaluate(record)
    change = findings.signals.active[0].change
    assert change.same_months
    assert change.log_odds == pytest.approx(0.29, abs=0.05)
    assert findings.contrasts["baseline"].at_equal_risk.shift.value == pytest.approx(0.29, abs=0.05)


def at_sites(seed, **given):
    return simulate(seed, two_sites(2_000, **given), model_of(groups="group"), years=4)


def test_a_shift_between_steady_sites_is_a_change_in_mix():
    for seed in range(6):
        signals = judge(at_sites(seed))
        disparity, signal = signals.active
        assert disparity.kind is SignalKind.SUBGROUP_DISPARITY  # the sites really do differ
        assert (signal.kind, signal.level) == (SignalKind.MIX_SHIFT, Level("group", "b"))
        assert signal.facts == {"since": "2023-01-01", "share": 0.7, "usual_share": 0.3}
        assert not signals.drift[EVERYONE]


def test_the_first_screen_does_not_put_a_shift_between_sites_down_to_practice():
    text = " ".join(first_screen(View(evaluate(at_sites(1)))))
    assert "No change has been detected among patients of the same group" in text
    assert "mix has shifted towards group = b" in text
    assert "makes little difference" not in text


def test_a_change_that_a_shift_between_sites_hides_is_found_at_its_true_size():
    change = active_signal(
        at_sites(1, before=0.65, later=0.35, majority=0.15), SignalKind.DRIFT
    ).change
    assert (change.same_group, change.span.start) == ("group", CHANGE)
    assert change.log_odds == pytest.approx(0.29, abs=0.06)
    assert change.practice_per_1000.low > 0 > change.mix_per_1000


def test_a_change_at_sites_that_keep_their_shares_is_no_change_in_mix():
    signals = judge(at_sites(1, later=0.3, majority=0.15))
    assert [signal.kind for signal in signals.active] == [
        SignalKind.DRIFT,
        SignalKind.SUBGROUP_DISPARITY,
    ]


def test_two_groups_whose_mixes_both_shift_are_no_drift():
    """Each accounts for half of the move, so stratifying by either leaves the other half."""

    def cell(*keener):
        before, later = (np.prod([p if x else 1 - p for x in keener]) for p in (0.3, 0.7))
        return changing(Practice(4_000 * before, shift=sum(keener) - 1), monthly=4_000 * later)

    cells = {"af": cell(0, 0), "am": cell(0, 1), "bf": cell(1, 0), "bm": cell(1, 1)}
    record = simulate(1, cells, model_of(groups=["site", "sex"]), years=4)

    def by_margins(counts):
        tallies = {EVERYONE: counts.tally()}
        for group, names in (("site", "ab"), ("sex", "fm")):
            for name in names:
                own = [counts.tally(Level("group", cell)) for cell in cells if name in cell]
                tallies[Level(group, name)] = pool(own)
        return replace(counts, tallies=tallies)

    signals = judge(replace(record, closed=[by_margins(counts) for counts in record.closed]))
    assert not signals.drift[EVERYONE]
    assert SignalKind.MIX_SHIFT in [signal.kind for signal in signals.active]


def test_each_windows_verdict_is_the_one_given_at_the_time():
    record = at_sites(2, before=0.65, later=0.35, majority=0.17)
    active = judge(record).drift[EVERYONE]
    assert active
    for count in range(36, 43):
        then = judge(after(record, count)).drift[EVERYONE]
        assert then == {w for w in active if w.end <= record.closed[count - 1].window.end}
