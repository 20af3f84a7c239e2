"""Faults in the data, which must not be read as changes in practice."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

import numpy as np
from scipy.special import bdtrc, pdtr

from monitor.config.model import Model
from monitor.counts import WindowCounts
from monitor.evaluate.record import Record
from monitor.evaluate.signal import Kind, Signal
from monitor.stats.sequential import BUDGET_YEARS
from monitor.stats.strata import Strata
from monitor.stats.tally import Floats, pool
from monitor.windows import Unit, Window

CHANCE_OF_A_FALSE_FAULT = 0.005  # for each kind, in three years
SILENT_BELOW = 0.1  # of the treatments expected at equal risk
REJECTED_JUMP = 0.05
LONG_OUTAGE = timedelta(days=14)
CLEAR_FOR = timedelta(days=7)

Facts = dict[str, float | str]


@dataclass(frozen=True)
class Faults:
    kinds: dict[Window, Kind] = field(default_factory=dict)
    # Faulty windows that had closed before the fault showed, each with its outage's first window.
    withdrawn: dict[Window, Window] = field(default_factory=dict)
    standing: list[Signal] = field(default_factory=list)


def find_faults(record: Record, baseline: Window) -> Faults:
    """From this baseline on. Its own windows are judged together, later ones by those before."""
    model = record.model
    closed = [counts for counts in record.closed if counts.window.start >= baseline.start]
    seen = closed + [counts for counts in record.early if counts.window.start >= baseline.start]
    usual = sum(baseline.holds(counts.window) for counts in seen)
    faults = Faults()
    if not any(counts.tally().total or counts.rejected for counts in seen) or not usual:
        return faults
    windows = [counts.window for counts in seen]
    found = {
        Kind.VOLUME_COLLAPSE: dict(_collapses(seen, usual, model)),
        Kind.REJECTED_ROWS: dict(_rejections(seen, usual, model)),
    }
    for kind, facts in found.items():
        faults.kinds.update({windows[index]: kind for index in facts})
        faults.standing.extend(_standing(kind, facts, windows))

    feeds = [_Feed(closed, usual, "treated", model.follow_up, model)]
    if model.early_look:
        feeds.insert(0, _Feed(seen, usual, "early", model.early_look, model))
    low = set().union(*(feed.low for feed in feeds))
    told: dict[int, Facts] = {}
    silences = []
    for feed in feeds:
        # An outage that the early look reported is no news when its windows close.
        news: dict[int, Facts] = {
            index: {} for index in feed.mark(faults, low) if index not in told
        }
        silences += _standing(Kind.TREATMENT_SILENT, news, feed.windows)
        told |= news
    faults.standing.extend(silences[:1])
    return faults


def stalled_source(record: Record) -> Signal | None:
    model = record.model
    if model.data_through is not None or model.alarms.stalled_after == timedelta(0):
        return None
    limit = model.alarms.stalled_after or timedelta(max(7, 365 * 3 // 2 // model.window.per_year))
    horizon = record.horizon or model.baseline.start
    waited = record.now.astimezone(model.timezone).date() - horizon
    if waited <= limit:
        return None
    facts: Facts = {"days": waited.days, "limit_days": limit.days}
    if record.horizon:
        facts["last_day"] = (horizon - timedelta(days=1)).isoformat()
    return Signal(Kind.STALLED_SOURCE, horizon, facts=facts)


def _standing(kind: Kind, found: dict[int, Facts], windows: Sequence[Window]) -> list[Signal]:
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


def _rare(model: Model) -> float:
    return CHANCE_OF_A_FALSE_FAULT / (BUDGET_YEARS * model.window.per_year)


def _collapses(
    seen: Sequence[WindowCounts], usual: int, model: Model
) -> Iterator[tuple[int, Facts]]:
    # Days are taken a week at a time, so that weekends and holidays are no collapse.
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
        too_few = n[index] < model.alarms.volume_floor * expected
        if too_few and pdtr(n[index], expected) < _rare(model):
            yield index, {"share_of_usual": round(float(n[index] / expected), 1)}
        elif index >= usual:
            recent.append(rates[index])


def _rejections(
    seen: Sequence[WindowCounts], usual: int, model: Model
) -> Iterator[tuple[int, Facts]]:
    rejected = np.array([sum(counts.rejected.values()) for counts in seen], dtype=int)
    rows = rejected + np.array([counts.tally().total for counts in seen], dtype=int)
    shares = rejected / np.maximum(rows, 1)
    occupied = rows[:usual] > 0
    normal = float(np.median(shares[:usual][occupied])) if occupied.any() else 0.0
    # In small windows the median share is often none, however many rows are rejected in all.
    pooled = (rejected[:usual].sum() + 1) / (rows[:usual].sum() + 2)
    is_rare = bdtrc(rejected - 1, rows, max(normal, min(pooled, normal + 0.1))) < _rare(model)
    jumped = (shares > normal + max(REJECTED_JUMP, normal / 2)) & is_rare
    # A share of so few rows would give their count away.
    may_tell = rejected >= model.min_cell_size
    for index in np.flatnonzero(
        (jumped | (shares > model.alarms.rejected_limit)) & may_tell
    ).tolist():
        share = round(float(shares[index]) * 20) / 20
        yield index, {"share": share, "usual_share": round(normal * 20) / 20}


class _Feed:
    """The treatments seen `wait` after each window, beside those expected at equal risk."""

    def __init__(
        self,
        counted: Sequence[WindowCounts],
        usual: int,
        measure: str,
        wait: timedelta,
        model: Model,
    ) -> None:
        self.windows = [counts.window for counts in counted]
        self._wait, self._model = wait, model
        tallies = [counts.tally() for counts in counted]
        self._seen: Floats = np.zeros(len(tallies))
        self._expected: Floats = np.zeros(len(tallies))
        if (reference := pool(tallies[:usual])).total:
            table = Strata.of(reference, model.cutoffs, finest=0.25).table(tallies, measure)
            self._seen = table.events.sum(axis=1)
            self._expected = table.n @ table[:usual].pooled().rate
        is_low = self._seen < self._expected - 1.5 * np.sqrt(self._expected)
        self.low: set[int] = set(np.flatnonzero(is_low).tolist())

    def mark(self, faults: Faults, low: set[int]) -> list[int]:
        """Marks the windows that an outage spoils. Returns those from each one's discovery on."""
        silent: list[int] = []
        for first, shown, last in self._outages():
            # The feed may have stopped, and come back, partway through a window.
            spoilt = range(first - (first - 1 in low), last + (last + 1 in self.low) + 1)
            self._spoil(faults, spoilt, first, shown)
            silent.extend(range(shown, spoilt.stop))
            # Patients in follow-up during a long outage lost their later treatments.
            stopped = self.windows[first].start
            long = [
                i for i in range(shown, last + 1) if self.windows[i].end - stopped >= LONG_OUTAGE
            ]
            ended = stopped - self._model.follow_up
            hit = [i for i in low if i < first and self.windows[i].end >= ended]
            if long and hit:
                self._spoil(faults, range(min(hit), first), first, long[0])
        return silent

    def _spoil(self, faults: Faults, indices: range, first: int, shown: int) -> None:
        known = self.windows[shown].end + self._wait
        for window in self.windows[indices.start : indices.stop]:
            if window not in faults.kinds and window.end + self._model.follow_up < known:
                faults.withdrawn[window] = self.windows[first]
            faults.kinds[window] = Kind.TREATMENT_SILENT

    def _outages(self) -> Iterator[tuple[int, int, int]]:
        """Runs of quiet windows: the first, the one that rules out chance, and the last."""
        quiet = self._seen <= SILENT_BELOW * self._expected
        edges = np.flatnonzero(np.diff(quiet, prepend=False, append=False))
        for first, end in edges.reshape(-1, 2).tolist():
            seen, expected = np.cumsum(self._seen[first:end]), np.cumsum(self._expected[first:end])
            if (is_rare := pdtr(seen, expected) < _rare(self._model)).any():
                occupied = first + np.flatnonzero(self._expected[first:end])
                yield int(occupied[0]), first + int(is_rare.argmax()), end - 1
