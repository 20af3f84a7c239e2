"""An alert's life: raised once, reminded, resolved. A pure function of state and time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from enum import StrEnum

from monitor.counts import Level
from monitor.evaluate.signals.types import Signal, SignalKind, Signals


@dataclass(frozen=True)
class Alert:
    kind: SignalKind
    level: Level
    since: date  # clinical time: see `Signal.raised`
    raised_at: datetime
    notified_at: datetime | None = None
    acknowledged_at: datetime | None = None
    resolved_at: datetime | None = None
    settled: bool = False  # resolved, with nothing left to tell
    id: int | None = None  # given by the store


class Event(StrEnum):
    RAISED = "raised"
    CONFIRMED = "confirmed"  # a drift alarm that an early look had warned of
    REMINDER = "reminder"
    WITHDRAWN = "withdrawn"  # an early look that the closed windows did not bear out
    ACCEPTED = "accepted"  # the new practice became the baseline
    LAPSED = "lapsed"  # its test can no longer judge
    RESOLVED = "resolved"


ENDINGS = (Event.WITHDRAWN, Event.ACCEPTED, Event.LAPSED, Event.RESOLVED)
_OF_PRACTICE = (SignalKind.DRIFT, SignalKind.EARLY_DRIFT, SignalKind.SUBGROUP_DRIFT)
# These report an event, not a condition: each is told once, with no reminder and no ending.
_NEWS = (SignalKind.NEW_VERSION,)


@dataclass(frozen=True)
class Notice:
    """Something that the owners have yet to be told."""

    event: Event
    alert: Alert
    signal: Signal | None = None  # None once it no longer stands


def advance(
    unsettled: Sequence[Alert],
    verdicts: Signals,
    now: datetime,
    remind_every: timedelta,
    *,
    can_notify: bool,
    accepted_through: date = date.min,
) -> tuple[list[Alert], list[Notice]]:
    """The alerts as they now are, and what to tell the owners.

    `unsettled` holds the open alerts, and the resolved ones whose end is still untold. What
    cannot be told now, under a silence or without mail, is told once it can.
    """
    active = verdicts.active
    signals = {(signal.kind, signal.level): signal for signal in active}
    # A time in the future was set by a wrong clock, and would put off every later notice.
    unsettled = [
        replace(a, notified_at=a.notified_at and min(a.notified_at, now)) for a in unsettled
    ]
    alerts = [_ended(a, signals.get((a.kind, a.level)), now) or a for a in unsettled]
    is_open = {(alert.kind, alert.level) for alert in alerts if alert.resolved_at is None}
    alerts += [Alert(*key, s.raised, now) for key, s in signals.items() if key not in is_open]
    if not can_notify:
        return alerts, []

    confirmed = any(
        alert.kind is SignalKind.EARLY_DRIFT and alert.resolved_at and alert.notified_at
        for alert in alerts
    ) and any(signal.kind is SignalKind.DRIFT for signal in active)
    notices = []
    for index, alert in enumerate(alerts):
        if alert.resolved_at:
            # Nobody needs to hear the end of what they never heard begin.
            event = None if alert.settled else _ending(alert, verdicts, accepted_through)
        else:
            event = _due(alert, now, remind_every, confirmed)
        if event:
            alerts[index] = replace(alert, notified_at=now, settled=bool(alert.resolved_at))
            if not (event is Event.WITHDRAWN and confirmed):
                signal = None if alert.resolved_at else signals[alert.kind, alert.level]
                notices.append(Notice(event, alerts[index], signal))
    return alerts, _worst_first(notices)


def with_missed(
    notices: Sequence[Notice], open_alerts: Sequence[Alert], last_told: datetime | None
) -> list[Notice]:
    """For one recipient. An alert announced since their last message is new to them."""
    mentioned = [notice.alert for notice in notices]
    missed = [
        Notice(Event.RAISED, alert)
        for alert in open_alerts
        if alert.notified_at and alert not in mentioned
        if last_told is None or last_told < alert.notified_at
    ]
    return _worst_first([*notices, *missed])


def _worst_first(notices: Sequence[Notice]) -> list[Notice]:
    rank = {member: position for position, member in enumerate([*Event, *SignalKind])}
    return sorted(notices, key=lambda n: (rank[n.event], rank[n.alert.kind]))


def _ended(alert: Alert, signal: Signal | None, now: datetime) -> Alert | None:
    """An open alert ends with its signal. News also ends when there is later news."""
    is_news = alert.kind in _NEWS
    if alert.resolved_at or (signal and not (is_news and signal.raised > alert.since)):
        return None
    return replace(alert, resolved_at=now, settled=is_news or alert.notified_at is None)


def _ending(alert: Alert, verdicts: Signals, accepted_through: date) -> Event:
    if alert.kind in _OF_PRACTICE and alert.since <= accepted_through:
        return Event.ACCEPTED
    if alert.kind in verdicts.cannot_judge:
        return Event.LAPSED
    return Event.WITHDRAWN if alert.kind is SignalKind.EARLY_DRIFT else Event.RESOLVED


def _due(alert: Alert, now: datetime, remind_every: timedelta, confirmed: bool) -> Event | None:
    if alert.notified_at is None:
        return Event.CONFIRMED if alert.kind is SignalKind.DRIFT and confirmed else Event.RAISED
    overdue = remind_every and now - alert.notified_at >= remind_every
    return (
        Event.REMINDER if overdue and not (alert.acknowledged_at or alert.kind in _NEWS) else None
    )
