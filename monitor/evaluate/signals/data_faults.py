"""Faults in the data, which must not be read as changes in practice."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
lazy from scipy.special import bdtrc, pdtr

from monitor.config.model import Model
from monitor.counts import LATER_SCORE, OTHER_VERSION, WindowCounts
from monitor.evaluate.model_history import ModelHistory
from monitor.evaluate.outages import Feed, Outage, rare
from monitor.evaluate.signals.types import Signal, SignalKind
from monitor.stats.tally import Bools, Ints
from monitor.windows import Unit, Window

REJECTED_JUMP = 0.05  # of the rows
ARM_JUMP = 0.1  # of the smaller arm
LAG = timedelta(days=45)
LONG_OUTAGE = timedelta(days=14)
CLEAR_FOR = timedelta(days=7)

Facts = dict[str, float | str]


@dataclass(frozen=True)
class Faults:
    kinds: dict[Window, SignalKind] = field(default_factory=dict)
    # Faulty windows that had closed before the fault showed, each with its outage's first window.
    withdrawn: dict[Window, Window] = field(default_factory=dict)
    active: list[Signal] = field(default_factory=list)


def find_faults(history: ModelHistory, baseline: Window) -> Faults:
    """From this baseline on. Its own windows are judged together, later ones by those before."""
    model = history.model
    closed = [counts for counts in history.closed if counts.window.start >= baseline.start]
    seen = closed + [counts for counts in history.early if counts.window.start >= baseline.start]
    usual = sum(baseline.holds(counts.window) for counts in seen)
    faults = Faults()
    if not any(counts.tally().total or counts.rejected for counts in seen) or not usual:
        return faults
    windows = [counts.window for counts in seen]
    found = {
        SignalKind.VOLUME_COLLAPSE: dict(_collapses(seen, usual, model)),
        SignalKind.REJECTED_ROWS: dict(_rejections(seen, usual, model)),
    }
    for kind, facts in found.items():
        faults.kinds.update({windows[index]: kind for index in facts})
        faults.active.extend(_active(kind, facts, windows))

    faults.active.extend(_silences(history, closed, seen, usual, faults)[:1])
    return faults


def stalled_source(history: ModelHistory) -> Signal | None:
    model = history.model
    if (limit := model.stalled_after) is None:
        return None
    horizon = history.horizon or model.baseline.start
    waited = history.now.astimezone(model.timezone).date() - horizon
    if waited <= limit:
        return None
    facts: Facts = {"days": waited.days, "limit_days": limit.days}
    if history.horizon:
        facts["last_day"] = (horizon - timedelta(days=1)).isoformat()
    return Signal(SignalKind.STALLED_SOURCE, horizon, facts=facts)


def _active(kind: SignalKind, found: dict[int, Facts], windows: Sequence[Window]) -> list[Signal]:
    """The fault that reaches the last window, if one does. Short breaks in it do not count."""
    if not found:
        return []
    first, reach = None, windows[-1].end
    for index in sorted(found, reverse=True):
        if reach - windows[index].end >= CLEAR_FOR:
            break
        first, reach = windows[index], windows[index].start
    if first is None:
        return []
    return [Signal(kind, first.end, facts={"since": first.start.isoformat(), **found[max(found)]})]


def _collapses(
    seen: Sequence[WindowCounts], usual: int, model: Model
) -> Iterator[tuple[int, Facts]]:
    # Days are taken a week at a time, so that a weekend or holiday is not read as a collapse.
    stride = np.ones(7 if model.window is Unit.DAY else 1)
    n = np.convolve([counts.tally().total for counts in seen], stride)[: len(seen)]
    days = np.convolve([counts.window.days for counts in seen], stride)[: len(seen)]
    # The first window with patients may be cut short, by the baseline's start or by the data's.
    whole = np.arange(np.argmax(n > 0) + len(stride), len(seen))
    rates = (n / days).tolist()
    recent = deque((rates[i] for i in whole if i < usual), max(usual, model.window.per_year))
    busiest = max(rates)
    for index in whole.tolist():
        # The lower quartile, since in a source that comes in bursts an empty window is usual.
        may_be = recent and rates[index] < model.alarms.volume_floor * busiest
        expected = sorted(recent)[len(recent) // 4] * days[index] if may_be else 0.0
        # A window in which the version changed is counted under only one of the two.
        too_few = (
            n[index] + seen[index].excluded.get(OTHER_VERSION, 0)
            < model.alarms.volume_floor * expected
        )
        if too_few and pdtr(n[index], expected) < rare(model.window.per_year):
            yield index, {"share_of_usual": round(float(n[index] / expected), 1)}
        elif index >= usual:
            recent.append(rates[index])


def _rejections(
    seen: Sequence[WindowCounts], usual: int, model: Model
) -> Iterator[tuple[int, Facts]]:
    rejected = np.array([sum(counts.rejected.values()) for counts in seen], dtype=int)
    usable = [c.tally().total + c.excluded.get(LATER_SCORE, 0) for c in seen]
    rows = rejected + np.array(usable, dtype=int)
    shares = rejected / np.maximum(rows, 1)
    jumped, normal = _jumps(rejected, rows, usual, REJECTED_JUMP, model)
    # Rows whose treatment cannot be read may all be from one arm, so far fewer of them matter.
    unread = [sum(n for why, n in counts.rejected.items() if "treat" in why) for counts in seen]
    treated = sum(counts.tally().total_treated for counts in seen[:usual]) if any(unread) else 0
    # One such treatment takes all a stay's scores with it, so they are counted in patients.
    each = max(sum(usable), 1) / max(sum(counts.tally().total for counts in seen), 1)
    lost, patients = (np.rint(np.divide(n, each)).astype(int) for n in (unread, rows))
    if share := treated / max(patients[:usual].sum(), 1):
        jumped |= _jumps(lost, patients, usual, min(share, 1 - share) * ARM_JUMP, model)[0]
    # Where the rejected rows are known to bias a window, any clear rise in them is a fault.
    is_biased = np.array([counts.has_biased_rejections for counts in seen])
    if is_biased.any():
        jumped |= is_biased & _jumps(rejected, rows, usual, 0, model)[0]
    # A share of so few rows would give their count away.
    may_tell = rejected >= model.min_cell_size
    for index in np.flatnonzero((jumped | (shares > model.alarms.rejected_limit)) & may_tell):
        steps = 100 if rows[index] >= 500 else 20
        told = (round(float(value) * steps) / steps for value in (shares[index], normal))
        yield int(index), dict(zip(("share", "usual_share"), told, strict=True))


def _jumps(
    rejected: Ints, rows: Ints, usual: int, least: float, model: Model
) -> tuple[Bools, float]:
    """The windows whose share is far above the baseline's, and the baseline's."""
    shares, occupied = rejected / np.maximum(rows, 1), rows[:usual] > 0
    normal = float(np.median(shares[:usual][occupied])) if occupied.any() else 0.0
    # In small windows the median share is often none, however many rows are rejected in all.
    pooled = (rejected[:usual].sum() + 1) / (rows[:usual].sum() + 2)
    chance = bdtrc(rejected - 1, rows, max(normal, min(pooled, normal + 0.1)))
    return (shares > normal + max(least, normal / 2)) & (
        chance < rare(model.window.per_year)
    ), normal


def _silences(
    history: ModelHistory,
    closed: Sequence[WindowCounts],
    seen: Sequence[WindowCounts],
    usual: int,
    faults: Faults,
) -> list[Signal]:
    """Marks the windows that outages spoil, and returns the active outages."""
    model = history.model
    feeds = [(Feed(closed, usual, "treated", model), model.follow_up)]
    if model.early_look:
        feeds.insert(0, (Feed(seen, usual, "early", model), model.early_look))
    low = set().union(*(feed.low for feed, _ in feeds))
    told: set[int] = set()
    active = []
    for feed, wait in feeds:
        news: dict[int, Facts] = {}
        for outage in feed.outages():
            spoilt = _spoil(faults, feed, outage, low, model.follow_up - wait, model.follow_up)
            # An outage that the early look reported is not reported again at close.
            for index in set(range(outage.shown, spoilt.stop)) - told:
                news.setdefault(index, {"since": outage.since.isoformat()})
        told |= news.keys()
        # Treatments often reach the warehouse weeks after the scores do.
        overdue = (history.horizon or date.max) - (LAG if wait < model.follow_up else timedelta(0))
        found = _active(SignalKind.TREATMENT_SILENT, news, feed.windows)
        active += [s for s in found if date.fromisoformat(str(s.facts["since"])) <= overdue]
    return active


def _spoil(
    faults: Faults, feed: Feed, outage: Outage, low: set[int], lead: timedelta, follow_up: timedelta
) -> range:
    """`lead` is how long before a window closes this feed sees it."""
    windows, (shown, first, last, since, is_by_day) = feed.windows, outage

    def mark(indices: range, known_at: int) -> None:
        for window in windows[indices.start : indices.stop]:
            if window not in faults.kinds and window.end + lead < windows[known_at].end:
                faults.withdrawn[window] = windows[first]
            faults.kinds[window] = SignalKind.TREATMENT_SILENT

    spoilt = range(first, last + 1)
    if not is_by_day:
        # The feed may have stopped, and come back, partway through a window.
        spoilt = range(first - (first - 1 in low), last + (last + 1 in feed.low) + 1)
    mark(spoilt, shown)
    # Patients in follow-up during a long outage lost their later treatments.
    long = [i for i in range(shown, last + 1) if windows[i].end - since >= LONG_OUTAGE]
    hit = [i for i in low if i < first and windows[i].end > since - follow_up]
    if long and hit:
        mark(range(min(hit), first), long[0])
    return spoilt
