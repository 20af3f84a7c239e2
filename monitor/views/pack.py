"""One model's part in the committee pack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import NamedTuple

from monitor.evaluate.signals.types import SignalKind
from monitor.views.model import View
from monitor.views.overview import Overview
from monitor.views.record import AlertRecord, Answer
from monitor.windows import Window, midnight


class Downtime(NamedTuple):
    """A run of cycles that failed, or that never ran."""

    began: datetime
    ended: datetime | None
    is_missed: bool = False


@dataclass(frozen=True)
class PackModel:
    overview: Overview  # as it is now
    period: Window
    # The period's windows, or else the latest before it. None if the model has no results.
    view: View | None = None
    first_run: datetime | None = None
    all_outages: Sequence[Downtime] = ()
    faults: Mapping[Window, SignalKind] = field(default_factory=dict)  # in the period

    @property
    def alerts(self) -> list[AlertRecord]:
        """Those that were open during the period, or that its data raised. Oldest first."""
        return [
            entry
            for entry in reversed(self.overview.record.alerts)
            if self._overlaps(entry.alert.raised_at, entry.ended_at)
            or (entry.alert.since <= self.period.end and not self._is_before(entry.ended_at))
        ]

    @property
    def raised_since(self) -> list[AlertRecord]:
        """Open alerts that are too late to be the period's."""
        return [entry for entry in self.overview.open_alerts if entry not in self.alerts]

    @property
    def other_answers(self) -> list[Answer]:
        return [a for a in self.overview.record.other_answers if self._overlaps(a.at, a.at)]

    @property
    def outages(self) -> list[Downtime]:
        """Longest first."""
        found = (o for o in self.all_outages if self._overlaps(o.began, o.ended))
        return sorted(found, key=lambda o: o.began - (o.ended or self.overview.now))

    @property
    def time_unwatched(self) -> timedelta:
        """Within the period."""
        zone, now = self.overview.zone, self.overview.now
        start, end = midnight(self.period.start, zone), midnight(self.period.end, zone)
        spans = (min(o.ended or now, end) - max(o.began, start) for o in self.outages)
        return sum(spans, timedelta())

    @property
    def began_late(self) -> bool:
        return self.first_run is not None and self._day(self.first_run) > self.period.start

    @property
    def has_own_windows(self) -> bool:
        return bool(
            self.view and self.view.current and self.period.overlaps(self.view.current.span)
        )

    @property
    def not_judged_from(self) -> date | None:
        """Where the closed windows stop, if that is before the period's end."""
        summary = self.overview.health.summary
        through = summary.closed_through if summary else None
        return through if through and through < self.period.end else None

    def _overlaps(self, began: datetime, ended: datetime | None) -> bool:
        return self._day(began) < self.period.end and not self._is_before(ended)

    def _is_before(self, when: datetime | None) -> bool:
        return when is not None and self._day(when) < self.period.start

    def _day(self, when: datetime) -> date:
        return when.astimezone(self.overview.zone).date()
