"""Faults in the data, which must not be read as changes in practice."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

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
FEWEST_REJECTED = 11
CLEAR_FOR = timedelta(days=7)

Facts = dict[str, float | str]


@dataclass(frozen=True)
class Faults:
    kinds: dict[Window, Kind] = field(default_factory=dict)
    # Faulty windows that had closed before the fault showed, with the day that showed it.
    withdrawn: dict[Window, date] = field(default_factory=dict)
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

    feeds = [(closed, "treated", model.follow_up)]
    if model.early_look:
        feeds.insert(0, (seen, "early", model.early_look))
    told: dict[int, Facts] = {}
    for counted, measure, wait in feeds:
        silent = _Feed(counted, usual, measure, model).mark(faults, wait)
        # An outage that the early look reported is no news when its windows close.
        news: dict[int, Facts] = {index: {} for index in silent if index not in told}
        if not any(signal.kind is Kind.TREATMENT_SILENT for signal in faults.standing):
            faults.standing.extend(_standing(Kind.TREATMENT_SILENT, news, windows[: len(counted)]))
        told |= news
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
    too_many = (shares > model.alarms.rejected_limit) & (is_rare | (rejected >= FEWEST_REJECTED))
    for index in np.flatnonzero(jumped | too_many).tolist():
        share = round(float(shares[index]) * 20) / 20
        yield index, {"share": share, "usual_share": round(normal * 20) / 20}


class _Feed:
    """The treatments seen in each window, beside those expected at the baseline's rates."""

    def __init__(
        self, counted: Sequence[WindowCounts], usual: int, measure: str, model: Model
    ) -> None:
        self._model, self._windows = model, [counts.window for counts in counted]
        tallies = [counts.tally() for counts in counted]
        self._seen: Floats = np.zeros(len(tallies))
        self._expected: Floats = np.zeros(len(tallies))
        if (reference := pool(tallies[:usual])).total:
            table = Strata.of(reference, model.cutoffs, finest=0.25).table(tallies, measure)
            self._seen = table.events.sum(axis=1)
            self._expected = table.n @ table[:usual].pooled().rate
        self._is_low = self._seen < self._expected - 1.5 * np.sqrt(self._expected)

    def mark(self, faults: Faults, wait: timedelta) -> list[int]:
        """Marks the windows that an outage spoils. Returns those from each one's discovery on."""
        silent: list[int] = []
        windows, follow_up = self._windows, self._model.follow_up
        for first, shown, last in self._outages():
            # The feed may have come back partway through the next window.
            last += last + 1 < len(windows) and bool(self._is_low[last + 1])
            silent.extend(range(shown, last + 1))
            for window in windows[self._first_spoilt(first) : last + 1]:
                if (
                    window not in faults.kinds
                    and window.end + follow_up < windows[shown].end + wait
                ):
                    faults.withdrawn[window] = windows[shown].end + wait
                faults.kinds[window] = Kind.TREATMENT_SILENT
        return silent

    def _outages(self) -> Iterator[tuple[int, int, int]]:
        """Runs of quiet windows: the first, the one that rules out chance, and the last."""
        quiet = self._seen <= SILENT_BELOW * self._expected
        edges = np.flatnonzero(np.diff(quiet, prepend=False, append=False))
        for first, end in edges.reshape(-1, 2).tolist():
            seen, expected = np.cumsum(self._seen[first:end]), np.cumsum(self._expected[first:end])
            if (is_rare := pdtr(seen, expected) < _rare(self._model)).any():
                occupied = first + np.flatnonzero(self._expected[first:end])
                yield int(occupied[0]), first + int(is_rare.argmax()), end - 1

    def _first_spoilt(self, first: int) -> int:
        """Patients still in follow-up when the feed stopped lost treatments too."""
        stopped, spoilt = self._windows[first].start, first
        for index in range(first - 1, -1, -1):
            if self._windows[index].end + self._model.follow_up < stopped:
                break
            if self._is_low[index]:
                spoilt = index
        return spoilt
