"""The flat, typed rows that `analyze`, `history` and the Python API give."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from datetime import date
from typing import Any, overload

lazy import pandas as pd

from monitor.disclosure.types import DisclosedFit
from monitor.stats.threshold import Estimate, Status


class Table[R: PeriodRow](Sequence[R]):
    """Rows of one type. None stands for no value, or for a suppressed one."""

    def __init__(self, kind: type[R], rows: Iterable[R]) -> None:
        self.columns = sorted(
            (one.name for one in fields(kind)), key=lambda name: name == "version"
        )
        self._rows = list(rows)

    @overload
    def __getitem__(self, index: int) -> R: ...
    @overload
    def __getitem__(self, index: slice) -> list[R]: ...
    def __getitem__(self, index: int | slice) -> R | list[R]:
        return self._rows[index]

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return repr(self.to_frame())

    def records(self) -> Iterator[dict[str, Any]]:
        return ({name: getattr(row, name) for name in self.columns} for row in self._rows)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.records(), columns=self.columns)


@dataclass(frozen=True)
class PeriodRow:
    model: str
    start: date | None
    end: date | None  # exclusive
    period: str
    # The model's, on whose scale the row's scores are. It is the last column.
    version: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class FitRow(PeriodRow):
    group: str
    level: str
    form: str
    selected: bool
    n: int | None
    treated: int | None
    slope: float | None
    intercept: float | None
    brier: float | None
    majority_threshold: float | None
    majority_threshold_low: float | None
    majority_threshold_high: float | None
    majority_threshold_status: Status
    rate_threshold: float | None
    rate_threshold_low: float | None
    rate_threshold_high: float | None
    rate_threshold_status: Status
    drift: bool | None


@dataclass(frozen=True)
class CutoffRow(PeriodRow):
    kind: str  # "operating_point" or "guideline"
    cutoff: float
    majority_gap: float | None
    majority_gap_low: float | None
    majority_gap_high: float | None
    rate_gap: float | None
    rate_gap_low: float | None
    rate_gap_high: float | None
    chance: float | None
    chance_low: float | None
    chance_high: float | None
    flagged_share: float | None
    flagged_untreated_share: float | None
    unflagged_treated_share: float | None


@dataclass(frozen=True)
class ComparisonRow(PeriodRow):
    """The later period against an earlier one; `period` says which."""

    earlier_start: date | None
    earlier_end: date | None
    majority_change: float | None
    majority_change_low: float | None
    majority_change_high: float | None
    rate_change: float | None
    rate_change_low: float | None
    rate_change_high: float | None
    practice_per_1000: float | None
    practice_per_1000_low: float | None
    practice_per_1000_high: float | None
    p_value: float | None


@dataclass(frozen=True)
class ReasonRow(PeriodRow):
    kind: str  # "rejected", "excluded" or "noted"
    reason: str
    n: int | None


def threshold_fields(fit: DisclosedFit) -> dict[str, Any]:
    return {
        f"{name}_threshold{suffix}": getattr(threshold, part)
        for name, threshold in (("majority", fit.majority), ("rate", fit.rate))
        for suffix, part in (
            ("", "value"),
            ("_low", "low"),
            ("_high", "high"),
            ("_status", "status"),
        )
    }


def estimate_fields(**estimates: Estimate | None) -> dict[str, Any]:
    return {
        f"{name}{suffix}": estimate and getattr(estimate, part)
        for name, estimate in estimates.items()
        for suffix, part in (("", "value"), ("_low", "low"), ("_high", "high"))
    }
