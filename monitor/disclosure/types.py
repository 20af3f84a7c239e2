"""What the disclosure rule returns. No output takes the exact types that these stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import NewType

from monitor.counts import Level
from monitor.evaluate.signals.types import Onset, SignalKind
from monitor.stats.jump import JumpStatus
from monitor.stats.outcomes import Basis
from monitor.stats.tally import Tally
from monitor.stats.threshold import Estimate, Status, Threshold
from monitor.windows import Window

SUPPRESSED = Threshold(Status.SUPPRESSED)

DisclosedBins = NewType("DisclosedBins", Tally)  # merged until none holds a small count


@dataclass(frozen=True)
class DisclosedFit:
    form: str
    n: int | None = None
    treated: int | None = None
    treated_share: float | None = None
    slope: float | None = None
    intercept: float | None = None
    brier: float | None = None
    majority: Threshold = SUPPRESSED
    rate: Threshold = SUPPRESSED
    falls: bool = False  # treatment falls again at the highest scores


@dataclass(frozen=True)
class DisclosedCutoff:
    cutoff: float
    majority_gap: Estimate | None = None
    rate_gap: Estimate | None = None
    chance: Estimate | None = None
    flagged_share: float | None = None
    flagged_untreated_share: float | None = None  # of the flagged
    unflagged_treated_share: float | None = None  # of the unflagged


@dataclass(frozen=True)
class DisclosedJump:
    """See `Jump`."""

    status: JumpStatus
    size: Estimate | None = None
    below: Estimate | None = None
    above: Estimate | None = None
    scores: Sequence[float] = ()
    lines: Sequence[Sequence[float]] = ()


@dataclass(frozen=True)
class DisclosedContrast:
    """Later minus earlier. Stored in `Summary`, so a new field needs a default."""

    earlier: Window
    later: Window
    majority: Estimate | None = None
    rate: Estimate | None = None
    practice_per_1000: Estimate | None = None
    p_value: float | None = None
    mix_per_1000: float | None = None


@dataclass(frozen=True)
class DisclosedChange:
    """See `Change`."""

    span: Window
    direction: str
    log_odds: float
    n: int
    treated: int
    baseline_n: int
    baseline_treated: int
    practice_per_1000: Estimate
    mix_per_1000: float | None
    majority: tuple[Threshold, Threshold] | None
    rate: tuple[Threshold, Threshold] | None
    onset: Onset | None
    same_months: bool
    same_group: str | None


@dataclass(frozen=True)
class DisclosedSignal:
    """See `Signal`. Where its change is suppressed, the fact "more" still gives the direction."""

    kind: SignalKind
    raised: date
    level: Level
    change: DisclosedChange | None
    facts: Mapping[str, float | str]
    span: Window | None = None  # of the ratio, even where that is suppressed
    ratio: Estimate | None = None


class Availability(StrEnum):
    OK = "ok"
    SUPPRESSED = "suppressed"
    NEARLY_ALL_TREATED = "nearly_all_treated"
    NOT_APPLICABLE = "not_applicable"  # without treatment, in a stream
    # See `Unavailable`.
    NO_HORIZON = "no_horizon"
    NOT_COUNTED = "not_counted"
    SHORT_FOLLOW_UP = "short_follow_up"


@dataclass(frozen=True)
class DisclosedPerformance:
    """Stored in `Summary`, so a new field needs a default."""

    span: Window
    group: str
    level: str
    basis: Basis
    leading: bool  # on the basis that answers "is the score right?" for everyone
    status: Availability
    n: int | None  # decisions
    cutoff: float | None
    # By name. One that is undefined, or suppressed, is left out.
    measures: Mapping[str, Estimate] = field(default_factory=dict)


@dataclass(frozen=True)
class DisclosedBurden:
    """A stream's alerts at one cut-off."""

    kind: str  # "operating_point", "guideline" or "candidate"
    cutoff: float
    alerted_share: float | None  # of stays
    alerts_per_100_days: float | None
    # Medians and quartiles, from a stay's first alert, among those in which the event followed.
    hours_to_treatment: float | None
    hours_to_treatment_q1: float | None
    hours_to_treatment_q3: float | None
    hours_to_outcome: float | None
    hours_to_outcome_q1: float | None
    hours_to_outcome_q3: float | None
