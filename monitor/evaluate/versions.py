"""Changes of the model's version, and the history read on the latest version's scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby, pairwise

from monitor.counts import MISSING, Period, WindowCounts
from monitor.stats.rank_matching import RankMatch, largest_gap
from monitor.stats.tally import Tally, pool

# Ranks are matched on this many patients on each side of a change, or else on a year's. More would
# lean harder on the assumption that the patient mix held.
PATIENTS_TO_MATCH = 6_000
MAX_DAYS_TO_MATCH = 366
SHARE_HOLDS = 1 / 3  # if it moves by under this part of the change at equal score
# Between two distribution functions. The second is Kolmogorov and Smirnov's, for p = 0.001.
MIN_SCORE_GAP, CLEAR_GAP = 0.02, 1.95


@dataclass(frozen=True)
class VersionChange:
    day: date  # the start of the new version's first window
    before: str
    after: str
    is_matched: bool  # else nothing earlier can be compared with what follows


def last_version(windows: Sequence[WindowCounts]) -> list[WindowCounts]:
    """The windows at the end that were scored by one version."""
    return _runs(windows)[-1] if windows else []


def on_one_scale(windows: Sequence[WindowCounts]) -> tuple[list[WindowCounts], list[VersionChange]]:
    """Every earlier version's windows are matched by rank to the next, and so on to the last."""
    runs = _runs(windows)
    done, changes = runs[0] if runs else [], []
    for old, new in pairwise(runs):
        bins = pool(counts.record_highs for counts in new)
        match = RankMatch(_nearest(old[::-1]), _nearest(new), bins)
        is_matched = bool(match.old.total and match.new.total and match.is_close)
        before, after = (run[0].version or MISSING for run in (old, new))
        changes.append(VersionChange(new[0].window.start, before, after, is_matched))
        done = [_matched(counts, match if is_matched else None) for counts in done] + new
    return done, changes


def may_be_rescaled(earlier: Period, later: Period, practice_per_1000: float) -> bool:
    """Whether the scores moved while the share treated held, as when a model changes unannounced.

    Tallies cannot tell that from other patients who are treated by another rule.
    """
    before, after = earlier.tally(), later.tally()
    patients = 1 / (1 / before.total + 1 / after.total)
    was, now = before.total_treated / before.total, after.total_treated / after.total
    by_chance = 3 * (was * (1 - was) / patients) ** 0.5
    if abs(now - was) > max(by_chance, abs(practice_per_1000) / 1000 * SHARE_HOLDS):
        return False
    # A stream's peaks depend on treatment. Its first scores do not.
    gap = largest_gap(*(t.moves.first_scores() if t.moves else t for t in (before, after)))
    return gap > max(MIN_SCORE_GAP, CLEAR_GAP / patients**0.5)


def _runs(windows: Sequence[WindowCounts]) -> list[list[WindowCounts]]:
    return [list(run) for _, run in groupby(windows, lambda counts: counts.version)]


def _nearest(windows: Sequence[WindowCounts]) -> Tally:
    taken, patients, days = [], 0, 0
    for counts in windows:
        if patients >= PATIENTS_TO_MATCH or (patients and days >= MAX_DAYS_TO_MATCH):
            break
        taken.append(counts.for_outcomes())
        patients, days = patients + counts.tally().total, days + counts.window.days
    return Period(taken).tally()


def _matched(counts: WindowCounts, match: RankMatch | None) -> WindowCounts:
    if match is None:
        return WindowCounts(counts.window, version=counts.version)
    return replace(
        counts,
        is_matched=True,
        alerts=None,  # they were counted at cut-offs on the old scale
        tallies={level: match.tally(tally) for level, tally in counts.tallies.items()},
        panels={level: match.panels(panels) for level, panels in counts.panels.items()},
        outcome_tallies={level: match.tally(t) for level, t in counts.outcome_tallies.items()},
        smallest_positive=float(min(match.new.score[match.new.score > 0], default=0)) or None,
    )
