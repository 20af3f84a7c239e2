"""What the monitoring tests say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from importlib import import_module
from types import ModuleType
from typing import Self

from monitor.counts import EVERYONE, Level
from monitor.stats.threshold import Estimate, Threshold
from monitor.windows import Window
lazy from monitor.stats.equation import Fit


@dataclass(frozen=True)
class Wording:
    """A signal's default text, for templates that do not name its kind. Each part is Jinja."""

    title: str  # has `group`, such as "sex = female"
    test: str  # completes "... cannot be judged"
    explanation: str  # has `signal`, `facts`, `view`, and words.j2 as `w`
    action: str  # has the same


class SignalKind(StrEnum):
    """The list of signals, worst news first.

    To add one, add its line here, and a module of the same name in this folder with a `WORDING`
    and a `check(evidence: Evidence) -> SignalResult`.
    """

    DRIFT = "drift"
    MONITORING_STOPPED = "monitoring_stopped"
    STALLED_SOURCE = "stalled_source"
    TREATMENT_SILENT = "treatment_silent"
    VOLUME_COLLAPSE = "volume_collapse"
    REJECTED_ROWS = "rejected_rows"
    UNSTEADY_BASELINE = "unsteady_baseline"
    SUBGROUP_DRIFT = "subgroup_drift"
    SUBGROUP_PERFORMANCE = "subgroup_performance"
    SUBGROUP_DISPARITY = "subgroup_disparity"
    EARLY_DRIFT = "early_drift"
    ALERT_FATIGUE = "alert_fatigue"
    CALIBRATION_DRIFT = "calibration_drift"
    OPERATING_POINT_GAP = "operating_point_gap"
    MIX_SHIFT = "mix_shift"
    SCORE_SHIFT = "score_shift"
    NEW_VERSION = "new_version"

    @property
    def is_data_fault(self) -> bool:
        faults = (
            SignalKind.STALLED_SOURCE,
            SignalKind.TREATMENT_SILENT,
            SignalKind.VOLUME_COLLAPSE,
        )
        return self in (*faults, SignalKind.REJECTED_ROWS)

    @property
    def module(self) -> ModuleType:
        return import_module(f"{__package__}.{'data_faults' if self.is_data_fault else self}")


class CannotJudge(StrEnum):
    """Why a test that the config calls for is not running."""

    reason: str  # completes "... cannot be judged: "

    def __new__(cls, value: str, reason: str = "") -> Self:
        member = str.__new__(cls, value)
        member._value_, member.reason = value, reason
        return member

    BASELINE_OPEN = "baseline_open", "the baseline has not closed"
    BASELINE_EMPTY = (
        "baseline_empty",
        "the source has no decisions in the baseline; check its dates",
    )
    BASELINE_SHORT = "baseline_short", "the baseline has too few windows without a data fault"
    BASELINE_THIN = "baseline_thin", "the baseline has too few patients"
    BASELINE_UNSTEADY = "baseline_unsteady", "practice changed during the baseline"
    CYCLE_FAILED = "cycle_failed", "the latest check of the data failed"
    NOT_CHECKED = "not_checked", "no check has run lately"
    HELD_BACK = "held_back", "some new counts are held back until they are seen again"
    LOW_POWER = "low_power", "on the decisions so far, only a large change would have been seen"
    OUTCOMES_SILENT = (
        "outcomes_silent",
        "the latest windows hold next to no outcomes, or little else; check their feed",
    )
    OUTCOMES_MAY_BE_LATE = (
        "outcomes_may_be_late",
        "recent outcomes are fewer than expected, but may still be arriving",
    )
    NO_OUTCOME_FOLLOW_UP = "no_outcome_follow_up", "outcome_follow_up is not set"
    OUTCOMES_NO_HORIZON = (
        "outcomes_no_horizon",
        "follow-up ends early for some patients, and outcome_horizon is not set",
    )
    OUTCOMES_NOT_COUNTED = (
        "outcomes_not_counted",
        "its windows were counted before the present outcome horizon applied; recount them",
    )
    OUTCOMES_SHORT_FOLLOW_UP = (
        "outcomes_short_follow_up",
        "too few were followed to outcome_horizon; lengthen outcome_follow_up or the window",
    )
    NO_OPERATING_POINT = "no_operating_point", "no operating point is in force"
    NO_THRESHOLD = "no_threshold", "there is no learned threshold to compare"


@dataclass(frozen=True)
class Onset:
    """How a change came about, and when it began, with a 95% interval. Dates begin windows."""

    shape: str  # "step", "trend" or "unclear"
    start: date
    earliest: date
    latest: date


@dataclass(frozen=True)
class Sensitivity:
    """The smallest shift in treatment that the drift test would have found by now, four times in
    five, had it lasted since this date. None where no shift would do. It gives no count away."""

    since: date
    log_odds: float | None
    per_1000: int | None


@dataclass(frozen=True)
class Change:
    """What a drift signal found. For calibration drift, read "had the outcome" for "treated"."""

    span: Window  # from the last step of the change to the last window seen
    direction: str  # "level", "slope" or "above_operating_point": where the change is clearest
    log_odds: float  # its signed size along that direction; for a slope, per SD of score
    n: int  # in the span
    treated: int
    baseline_n: int
    baseline_treated: int
    practice_per_1000: Estimate  # more patients treated at equal risk
    mix_per_1000: float | None  # more patients treated because their scores changed
    # Under the selected form; the pairs are the baseline's and the span's.
    majority: tuple[Threshold, Threshold] | None = None
    rate: tuple[Threshold, Threshold] | None = None
    fits: tuple[Fit, Fit] | None = None  # exact: for the disclosure rule alone
    onset: Onset | None = None
    same_months: bool = False  # practice has seasons, so only the span's months of the baseline
    same_group: str | None = None  # its mix has shifted, so patients are compared level by level


@dataclass(frozen=True)
class Ratio:
    """A subgroup's figure over another's."""

    span: Window
    estimate: Estimate
    sides: Sequence[tuple[float, float]]  # patients and events; exact, for the disclosure rule


@dataclass(frozen=True)
class Signal:
    """A signal is known by its kind and level. Dates in `facts` are ISO text; shares are fractions.

    The facts of each kind:
        stalled_source: `last_day` with decisions (absent if none), `days` since, `limit_days`
        treatment_silent: `since`
        volume_collapse: `since`, `share_of_usual` (to the nearest 0.1)
        rejected_rows: `since`, `share`, `usual_share` (both rounded)
        early_drift: `horizon_days`; in its `change`, "treated" means within that horizon
        subgroup_drift, drift, calibration_drift: none
        subgroup_disparity, subgroup_performance: `fault` ("treatment", "risk" or "ranking"),
            `against` (a level's name), `more` ("more" or "fewer")
        operating_point_gap: `threshold` ("majority_vote" or "treatment_rate"), `side` ("above" or
            "below"), `operating_point`, `tolerance`
        alert_fatigue: `operating_point`, `since`, `earlier_jump`, and `jump` from `latest_from` on
            (both to the nearest 0.01)
        score_shift: `since`, `direction` ("higher", "lower", "wider" or "narrower"),
            `baseline_median`, `median` (scores, rounded)
    """

    kind: SignalKind
    raised: date  # the end of the window that raised it; for a stalled source, the horizon
    level: Level = EVERYONE
    change: Change | None = None  # the drift kinds
    # The other kinds, by name. None is a count, and none gives one away.
    facts: Mapping[str, float | str] = field(default_factory=dict)
    ratio: Ratio | None = None


# What a check returns: its active signal or signals, why it cannot judge, or None for neither.
type SignalResult = Signal | Sequence[Signal] | CannotJudge | None


@dataclass(frozen=True)
class Signals:
    active: Sequence[Signal] = ()
    # For each level, the closed windows at whose close its drift signal was active.
    drift: Mapping[Level, frozenset[Window]] = field(default_factory=dict)
    faults: Mapping[Window, SignalKind] = field(default_factory=dict)  # these windows feed no test
    cannot_judge: Mapping[SignalKind, CannotJudge] = field(default_factory=dict)
    sensitivity: Sensitivity | None = None
    has_seasons: bool = False
    steady_since: date = date.min  # the last change in practice, or the last accepted baseline
