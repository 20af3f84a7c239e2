from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from benchmarks.drift_cases import FOLLOWED_UP, HIDDEN, LOWER, SICKER, STEEPER, grouped, since
from monitor.counts import EVERYONE, Level
from monitor.evaluate.signals.types import SignalKind
from monitor.windows import Window
from tests.support.hospital import (
    CHANGE,
    Practice,
    active_signal,
    after,
    bent,
    changing,
    judge,
    model_of,
    simulate,
    turning_over,
)

USUAL = Practice(2_000)


def protocol(cutoff):
    return lambda scores: np.where(scores >= cutoff, 7.0, -7.0)


def stood(record, level=EVERYONE):
    return sorted(judge(record).drift[level])


@pytest.mark.parametrize(
    ("practice", "settings"),
    [
        (Practice(20_000, noise=0.08), {}),
        (changing(Practice(20_000, curve=bent), **SICKER), {}),
        (changing(Practice(400, shift=-3), **SICKER), {}),
        (changing(Practice(400, curve=protocol(0.075)), **SICKER), {}),
        (Practice(2_000, noise=0.08), since(date(2021, 10, 1))),
        (Practice(20_000, noise=0.15), {"window": "week"}),
    ],
    ids=["noise", "sicker", "rare treatment", "hard protocol", "short baseline", "weekly"],
)
def test_unchanged_practice_rarely_raises_the_alarm(practice, settings):
    model = model_of(**settings)
    seeds = range(10 if "window" in settings else 30)
    assert sum(bool(stood(simulate(seed, practice, model))) for seed in seeds) <= len(seeds) / 10


def test_turnover_among_clinicians_is_no_drift_though_it_looks_like_it_without_them():
    def without_clinicians(record):
        return replace(record, closed=[replace(counts, panels={}) for counts in record.closed])

    teams = (turning_over(np.random.default_rng(seed), 5_000, 10) for seed in range(20))
    records = [simulate(seed, team) for seed, team in enumerate(teams)]
    assert sum(bool(stood(record)) for record in records) <= 2
    assert sum(bool(stood(without_clinicians(record))) for record in records) >= 5


@pytest.mark.parametrize(
    ("changes", "direction", "log_odds"),
    [
        (LOWER, "level", 0.29),
        (HIDDEN, "level", 0.29),
        ({"shift": -0.4}, "level", -0.4),
        (STEEPER, "slope", 0.39),
        ({"above": 0.6}, "above_operating_point", 0.6),
    ],
)
def test_a_change_is_found_soon_and_named(changes, direction, log_odds):
    signal = active_signal(simulate(1, changing(USUAL, **changes)), SignalKind.DRIFT)
    assert CHANGE < signal.raised <= date(2023, 3, 1)
    assert signal.change.span == Window(CHANGE, date(2025, 1, 1))
    assert signal.change.direction == direction
    assert signal.change.log_odds == pytest.approx(log_odds, abs=0.07)


def test_the_explanation_gives_the_thresholds_and_parts_practice_from_mix():
    change = active_signal(simulate(2, changing(USUAL, **HIDDEN)), SignalKind.DRIFT).change
    assert [threshold.value for threshold in change.majority] == pytest.approx([0.23, 0.15], 0.1)
    truth = 1000 * (USUAL.treated_share - Practice(mu=HIDDEN["mu"]).treated_share)
    assert change.practice_per_1000.low < truth < change.practice_per_1000.high
    assert change.mix_per_1000 == pytest.approx(-truth, abs=3)


def test_a_hard_protocol_that_moves_is_drift():
    practice = changing(Practice(400, curve=protocol(0.2)), curve=protocol(0.1))
    assert active_signal(simulate(3, practice), SignalKind.DRIFT).raised == date(2023, 2, 1)


def test_a_change_too_small_to_matter_is_ignored_unless_asked_for():
    practice, fussy = (
        changing(Practice(100_000), shift=0.1),
        model_of(alarms={"smallest_change": 0}),
    )
    assert not stood(simulate(4, practice))
    assert stood(simulate(4, practice, fussy))


def test_the_alarm_resolves_once_practice_is_back():
    windows = stood(simulate(5, changing(USUAL, until=date(2023, 7, 1), shift=0.5)))
    assert [window.start for window in windows] == [date(2023, month, 1) for month in range(1, 8)]


def test_a_change_at_the_edge_of_sight_does_not_flap():
    def breaks(seed):
        windows = stood(simulate(seed, changing(Practice(400), shift=0.25)))
        return (
            bool(windows)
            and len(windows) != (2025 - windows[0].start.year) * 12 + 1 - windows[0].start.month
        )

    assert sum(breaks(seed) for seed in range(30)) <= 2


def test_a_change_that_gives_way_to_its_opposite_is_dated_afresh():
    up, down = changing(USUAL, shift=0.5), replace(USUAL, shift=-0.5)
    record = simulate(6, lambda day: up(day) if day < date(2024, 1, 1) else down)
    signal = active_signal(record, SignalKind.DRIFT)
    assert signal.change.span.start == date(2024, 1, 1) < signal.raised
    assert len(stood(record)) == 24
    assert signal.change.log_odds < 0


def test_one_step_keeps_its_start_whichever_direction_first_saw_it():
    for seed in range(15):
        signal = active_signal(
            simulate(seed, changing(Practice(1_200), majority=0.08)), SignalKind.DRIFT
        )
        assert signal.change.span.start == CHANGE < signal.raised


def test_an_accepted_baseline_clears_the_alarm_keeps_its_history_and_judges_what_follows():
    accepted = [Window(CHANGE, date(2024, 1, 1))]
    lower, lowest = changing(USUAL, **LOWER), replace(USUAL, majority=0.08)
    record = simulate(7, lambda day: lower(day) if day < date(2024, 7, 1) else lowest)
    renewed = replace(record, accepted=accepted)
    assert active_signal(after(renewed, 48), SignalKind.DRIFT) is None
    assert stood(after(renewed, 54)) == stood(after(record, 48))
    assert active_signal(renewed, SignalKind.DRIFT).change.majority[0].value == pytest.approx(
        0.15, 0.1
    )


def test_the_operating_point_in_force_is_the_one_watched():
    points = [{"value": 0.5}, {"from": "2022-06-01", "value": 0.075}]
    record = simulate(8, changing(USUAL, above=0.6), model_of(operating_point=points))
    assert active_signal(record, SignalKind.DRIFT).change.log_odds == pytest.approx(0.6, abs=0.07)


@pytest.mark.parametrize(
    ("practice", "settings", "years", "why"),
    [
        (USUAL, {}, 1, "baseline_open"),
        (USUAL, since(date(2021, 12, 1)), 1, "baseline_short"),
        (Practice(0), {}, 3, "baseline_empty"),
        (Practice(3), {}, 3, "baseline_thin"),
        (Practice(400, shift=-30), {}, 3, "baseline_thin"),
    ],
)
def test_it_says_when_it_cannot_judge(practice, settings, years, why):
    signals = judge(simulate(9, practice, model_of(**settings), years))
    assert signals.cannot_judge[SignalKind.DRIFT] == why
    assert not signals.active


@pytest.mark.parametrize("settings", [{}, FOLLOWED_UP], ids=["flag", "dated"])
def test_a_history_built_cycle_by_cycle_equals_a_backfill(settings):
    def eventful(base):
        spells = {
            date(2022, 4, 1): {"shift": -1.0},  # the feed fails partway through the month
            date(2022, 5, 1): {"shift": -30},
            date(2022, 7, 1): {},
            date(2023, 1, 1): {"shift": 0.5},
            date(2023, 5, 1): {"monthly": 20},
            date(2023, 6, 1): {"shift": 0.5},
            date(2023, 9, 1): {},
        }
        return lambda day: replace(
            base, **next((spells[d] for d in reversed(spells) if d <= day), {})
        )

    levels = {"a": eventful(USUAL), "b": eventful(Practice(300))}
    levels["c"] = lambda day: replace(levels["b"](day), above=2.0 * (day >= date(2022, 10, 1)))
    record = simulate(10, levels, model_of(groups="group", **settings))
    backfill = judge(record).drift
    assert backfill[EVERYONE]
    assert backfill[Level("group", "c")]
    for count in range(31, 60):
        then = after(record, count)
        closed = {counts.window for counts in then.closed}
        assert judge(then).drift == {level: windows & closed for level, windows in backfill.items()}


class TestEarlyLook:
    def kinds(self, record, windows):
        return [signal.kind for signal in judge(after(record, windows)).active]

    def test_it_warns_months_sooner_and_then_gives_way_to_the_drift_alarm(self):
        record = simulate(11, changing(USUAL, majority=0.12), model_of(**FOLLOWED_UP))
        assert self.kinds(record, 36) == []
        assert self.kinds(record, 37) == self.kinds(record, 42) == [SignalKind.EARLY_DRIFT]
        assert self.kinds(record, 43) == [SignalKind.DRIFT]

    def test_it_is_withdrawn_when_treatment_only_came_sooner(self):
        record = simulate(12, changing(USUAL, prompt=1.0), model_of(**FOLLOWED_UP))
        assert self.kinds(record, 38) == [SignalKind.EARLY_DRIFT]
        assert self.kinds(record, 44) == self.kinds(record, 60) == []


class TestSubgroups:
    def alarms(self, seed, case):
        # Level "e" is always treated more by 0.4, which is the default limit and no change.
        model = model_of(**case.settings, alarms={"smallest_disparity": 0.5})
        signals = judge(simulate(seed, case.practice, model, years=4))
        return [(signal.kind, signal.level.name) for signal in signals.active]

    def test_a_change_in_a_small_level_is_pinned_on_it(self):
        case = grouped("", 2_000, {"majority": 0.08})
        found = [self.alarms(seed, case) for seed in range(10)]
        assert found.count([(SignalKind.SUBGROUP_DRIFT, "f")]) >= 9

    @pytest.mark.parametrize("changes", [LOWER, STEEPER, {"above": 0.6}, {"shift": 1.5}])
    def test_a_change_in_everyone_is_one_alarm(self, changes):
        assert self.alarms(13, grouped("", 20_000, everyone=changes)) == [(SignalKind.DRIFT, "all")]

    def test_a_level_too_thin_to_judge_is_left_out(self):
        record = simulate(14, {"a": USUAL, "b": USUAL, "c": Practice(1)}, model_of(groups="group"))
        assert [level.name for level in judge(record).drift] == ["all", "a", "b"]
