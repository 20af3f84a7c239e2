"""How far two counts of one window differ."""

import math

import numpy as np

from monitor.counts import EVERYONE, Level, WindowCounts
from monitor.stats.tally import Floats, Tally
from monitor.store.results_history import Stage, StoredWindow

# Relative changes in a total.
SHARP = 0.1
SLIGHT = 0.02
UNUSUAL_VOLUME = 0.25
STRAY_ROWS = 5


def differs(earlier: StoredWindow, later: StoredWindow, tolerance: float) -> bool:
    """In any total that both have, for everyone or for a level."""
    one, other = earlier.counts, later.counts
    has_treatment = Stage.EARLY not in (earlier.stage, later.stage)
    has_outcomes = all(counts.tally().outcome_known.any() for counts in (one, other))
    has_outcomes &= _share_a_horizon(earlier, later)
    compared = np.array([True, has_treatment, other.tally().early.any(), has_outcomes])
    for level in _shared_levels(one, other):
        was, now = (_totals(counts.tally(level)) for counts in (one, other))
        allowed = np.maximum(tolerance * np.maximum(was, now), STRAY_ROWS)
        if (np.abs(now - was) > allowed)[compared].any():
            return True
    was_mean, mean = (_mean_score(counts.tally()) for counts in (one, other))
    return not math.isclose(was_mean, mean, rel_tol=tolerance)


def is_restatement(earlier: StoredWindow, later: StoredWindow) -> bool:
    """Whether decisions or outcomes that were reported have changed."""
    if earlier.stage is Stage.EARLY:
        return False
    was, now = earlier.counts.tally(), later.counts.tally()
    has_outcomes = earlier.stage is later.stage and _share_a_horizon(earlier, later)
    return not (
        [day[:3] for day in earlier.counts.days] == [day[:3] for day in later.counts.days]
        and math.isclose(was.score_sum.sum(), now.score_sum.sum())
        and (not has_outcomes or was.outcomes.sum() == now.outcomes.sum())
    )


def has_gained_outcomes(first: StoredWindow, last: StoredWindow, new: StoredWindow) -> bool:
    """For much the same patients. One day's late outcomes are few, so they are added up from the
    first count; the last shows whether they are still coming."""
    (first_n, *_, at_first), (*_, at_last), (n, *_, now) = (
        _totals(one.counts.tally()) for one in (first, last, new)
    )
    has_gained = now > at_last and now - at_first > max(SLIGHT * now, STRAY_ROWS)
    return bool(has_gained and abs(n - first_n) <= SLIGHT * n) and _share_a_horizon(first, new)


def has_unusual_volume(counts: WindowCounts, previous: WindowCounts) -> bool:
    expected = previous.tally().total * counts.window.days / previous.window.days
    allowed = max(UNUSUAL_VOLUME * expected, 4 * math.sqrt(expected), STRAY_ROWS)
    return abs(counts.tally().total - expected) > allowed


def _share_a_horizon(earlier: StoredWindow, later: StoredWindow) -> bool:
    """Outcomes counted to another horizon are other counts, and no change in the source."""
    tables = (one.counts.follow_up.get(EVERYONE) for one in (earlier, later))
    return len({table.horizon if table else None for table in tables}) == 1


def _shared_levels(one: WindowCounts, other: WindowCounts) -> set[Level]:
    groups = {level.group for level in one.tallies} & {level.group for level in other.tallies}
    return {EVERYONE, *(level for level in (*one.tallies, *other.tallies) if level.group in groups)}


def _totals(tally: Tally) -> Floats:
    return np.array([part.sum() for part in (tally.n, tally.treated, tally.early, tally.outcomes)])


def _mean_score(tally: Tally) -> float:
    return float(tally.score_sum.sum() / max(tally.total, 1))
