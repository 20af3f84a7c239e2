"""What raises an alert, and how often a standing one is repeated."""

from datetime import timedelta

from pydantic import Field

from monitor.config.values import Duration, Score, Section, Share


class Alarms(Section):
    false_alarm_budget: Share = 0.05
    smallest_change: float = Field(0.15, ge=0, le=2)  # log-odds
    early_look: Duration = timedelta(days=14)  # 0 turns it off
    tolerance: Score | None = None
    remind_every: Duration = timedelta(days=30)
