"""One model as the index, its own page and the pack show it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from enum import Enum
from functools import cached_property
from typing import Self

from monitor.config.model import Model
from monitor.evaluate.signals.types import SignalKind
from monitor.views.record import AlertRecord, Record
from monitor.views.state import ModelState
from monitor.views.summary import Health


class Standing(Enum):
    """A model's state, allowing for answers and undelivered messages. Most urgent first."""

    ACTION_NEEDED = ModelState.ACTION_NEEDED, "where action is needed"
    FAILING = ModelState.FAILING, "that the monitor cannot check"
    UNDELIVERED = ModelState.ACTION_NEEDED, "with an undelivered message"
    WORTH_A_LOOK = ModelState.WORTH_A_LOOK, "worth a look"
    ANSWERED = None, "with an answered alert still open"
    NOT_JUDGED = ModelState.NOT_JUDGED, "not judged"
    NOT_RUN = ModelState.NOT_RUN, "not run yet"
    PARTLY_JUDGED = ModelState.PARTLY_JUDGED, "partly judged"
    ALL_CLEAR = ModelState.ALL_CLEAR, "all clear"

    def __init__(self, state: ModelState | None, words: str) -> None:
        self.badge = state.badge if state else "Answered, still open"
        self.tone = state.tone if state else "answered"
        self.words = words  # in the index's summary


@dataclass(frozen=True)
class Overview:
    health: Health
    now: datetime
    zone: tzinfo = UTC
    record: Record = field(default_factory=Record)
    owners: Sequence[str] = ()

    @classmethod
    def of(cls, model: Model, health: Health, record: Record, now: datetime) -> Self:
        return cls(health, now, model.timezone, record, model.owners)

    @cached_property
    def open_alerts(self) -> list[AlertRecord]:
        """Unanswered first, and then the worst."""
        entries = [self.record.of(alert.id) or AlertRecord(alert) for alert in self.health.alerts]
        order = list(SignalKind)
        return sorted(entries, key=lambda e: (self.is_answered(e), order.index(e.alert.kind)))

    @property
    def unanswered(self) -> list[AlertRecord]:
        return [entry for entry in self.open_alerts if not self.is_answered(entry)]

    def is_answered(self, entry: AlertRecord) -> bool:
        return entry.is_answered(self.now.astimezone(self.zone).date())

    @cached_property
    def standing(self) -> Standing:
        health = self.health
        state = ModelState.of_health(replace(health, alerts=[e.alert for e in self.unanswered]))
        cases = {
            Standing[state.name]: True,
            Standing.UNDELIVERED: health.mail_failed,
            Standing.WORTH_A_LOOK: health.mail_waiting or state is ModelState.WORTH_A_LOOK,
            Standing.ANSWERED: health.alerts,
        }
        return next(standing for standing in Standing if cases.get(standing))

    @property
    def urgency(self) -> tuple[bool, int]:
        """Sorts whatever is unanswered first."""
        return not self.unanswered, list(Standing).index(self.standing)
