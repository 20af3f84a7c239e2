"""What the store keeps of a cycle for metrics, `status` and the index page. All of it is public."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime

from monitor.alerts import Alert
from monitor.disclosure.types import (
    DisclosedBurden,
    DisclosedContrast,
    DisclosedCutoff,
    DisclosedFit,
    DisclosedPerformance,
)
from monitor.stats.jump import JumpStatus
from monitor.stats.scale import Scale
from monitor.stats.threshold import Estimate
from monitor.windows import Window


@dataclass(frozen=True)
class DisclosedLevel:
    group: str
    level: str
    fit: DisclosedFit
    # More patients treated per 1,000 than in the reference level, at equal risk.
    difference_per_1000: Estimate | None = None


@dataclass(frozen=True)
class Summary:
    """Stored as JSON, so a new field needs a default."""

    scale: Scale
    form: str
    form_is_provisional: bool
    closed_windows: int
    closed_through: date | None = None
    span: Window | None = None  # of the headline figures
    fit: DisclosedFit | None = None
    baseline_fit: DisclosedFit | None = None
    at_operating_point: DisclosedCutoff | None = None
    operating_point: float | None = None
    at_guidelines: Sequence[DisclosedCutoff] = ()
    levels: Sequence[DisclosedLevel] = ()
    contrasts: Mapping[str, DisclosedContrast] = field(default_factory=dict)
    # In the last closed window; None is a suppressed count.
    rejected: Mapping[str, int | None] = field(default_factory=dict)
    # In the whole source, at the latest count: rejected rows whose time puts them in no window.
    undated: Mapping[str, int | None] = field(default_factory=dict)
    performance: Mapping[str, float] = field(default_factory=dict)  # against outcomes, by name
    performance_table: Sequence[DisclosedPerformance] = ()
    cannot_judge: Mapping[str, str] = field(default_factory=dict)
    # Of an active drift signal: its `Change.direction`, and the sign of its size.
    drift: tuple[str, int] | None = None
    may_be_rescaled: bool = False  # a change in the score itself could explain that drift
    detectable_per_1000: int | None = None  # see `Sensitivity`
    # At the operating point, as on the report's first screen. No status without one in force.
    jump_status: JumpStatus | None = None
    treatment_jump: Estimate | None = None
    outcome_jump: Estimate | None = None
    burden: Sequence[DisclosedBurden] = ()  # of a stream
    held_back: Sequence[Window] = ()  # their newest counts wait to be seen again


@dataclass(frozen=True)
class Provenance:
    made_at: datetime
    version: str
    config: str = ""  # a digest of the model's settings
    source: str = ""  # where the data came from, without credentials or SQL
    result: int | None = None  # its number among the model's stored results
    # Windows whose counts changed after they were first reported.
    restated: Sequence[Window] = ()
    undated: Mapping[str, int | None] = field(default_factory=dict)  # as in `Summary`
    held_back: Sequence[Window] = ()  # as in `Summary`
    # From the first to the last window that is kept as it was counted under earlier settings.
    carried: Window | None = None


@dataclass(frozen=True)
class Health:
    """One model's state. A model that has never run has only its name."""

    model: str
    summary: Summary | None = None
    horizon: date | None = None
    last_success: datetime | None = None
    last_failure: datetime | None = None
    error: str | None = None  # why the latest cycle failed; None if it succeeded
    failures: int = 0
    alerts: Sequence[Alert] = ()  # the open ones
    silenced_until: datetime | None = None
    mail_waiting: int = 0
    mail_waiting_since: datetime | None = None
    mail_failed: int = 0  # refused for good, with none accepted for that recipient since
