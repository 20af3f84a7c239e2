"""A model's state. The report, mail, pages, terminal and metrics all take it from here."""

from collections.abc import Collection
from enum import StrEnum
from typing import Self

from monitor.evaluate.signals.types import SignalKind
from monitor.views.summary import Health


class ModelState(StrEnum):
    """Most urgent first."""

    badge: str
    tone: str  # its colour's name in the templates

    def __new__(cls, value: str, badge: str = "", tone: str = "") -> Self:
        member = str.__new__(cls, value)
        member._value_, member.badge, member.tone = value, badge, tone
        return member

    FAILING = "failing", "Checks failing", "alarm"
    ACTION_NEEDED = "action_needed", "Action needed", "alarm"
    WORTH_A_LOOK = "worth_a_look", "Worth a look", "watch"
    NOT_RUN = "not_run", "Not run yet", "unknown"
    NOT_JUDGED = "not_judged", "Not judged", "unknown"
    PARTLY_JUDGED = "partly_judged", "Partly judged", "unknown"
    ALL_CLEAR = "all_clear", "All clear", "clear"

    @classmethod
    def of(
        cls,
        active: Collection[SignalKind],
        unjudged: Collection[str],
        *,
        is_compared: bool,
        is_failing: bool,
        has_run: bool = True,
    ) -> ModelState:
        """All is clear only if every test that should run has run, and has found nothing."""
        cases = {
            cls.FAILING: is_failing,
            cls.ACTION_NEEDED: any(k is SignalKind.DRIFT or k.is_data_fault for k in active),
            cls.WORTH_A_LOOK: active,
            cls.NOT_RUN: not has_run,
            cls.NOT_JUDGED: SignalKind.DRIFT in unjudged or not is_compared,
            cls.PARTLY_JUDGED: unjudged,
        }
        return next((state for state, holds in cases.items() if holds), cls.ALL_CLEAR)

    @classmethod
    def of_health(cls, health: Health) -> ModelState:
        summary = health.summary
        return cls.of(
            [alert.kind for alert in health.alerts],
            summary.cannot_judge if summary else (),
            is_compared=summary is not None and "baseline" in summary.contrasts,
            is_failing=health.error is not None,
            has_run=summary is not None,
        )
