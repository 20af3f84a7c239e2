"""What `analyze` and `history` give to someone who can already read the data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path

lazy import pandas as pd
lazy from matplotlib.figure import Figure

from monitor.alerts import Alert
from monitor.config.types import score_from
from monitor.counts import Period
from monitor.errors import MonitorError
from monitor.evaluate.findings import Findings
from monitor.evaluate.practice import PeriodFits
from monitor.stats.scale import Scale
from monitor.stats.threshold import Status, Threshold
from monitor.views.impact import DisclosedAlertEffect, ImpactRow, impact_rows
from monitor.views.performance.alert_burden import BurdenRow, burden_rows
from monitor.views.row_types import ComparisonRow, CutoffRow, FitRow, ReasonRow, Table
from monitor.views.rows.fits import (
    Periods,
    Progress,
    comparison_rows,
    cutoff_rows,
    fit_rows,
    period_fields,
    reason_rows,
)
from monitor.views.rows.performance import PerformanceRow, performance_rows
from monitor.views.rows.variation import ClinicianRow, SubgroupRow, clinician_rows, subgroup_rows
from monitor.views.summary import Provenance
lazy from monitor.report.charts import figures
lazy from monitor.report.html import render_report
lazy from monitor.views.candidates import Candidate
lazy from monitor.views.model import View
lazy from monitor.views.performance import Performance
lazy from monitor.views.period import DisclosedFormComparison, DisclosedZones


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """What `monitor.analyze` and `monitor.history` return. Each table is made on first use."""

    _findings: Findings
    _periods: Periods
    provenance: Provenance
    notices: Sequence[str] = ()
    _alerts: Sequence[Alert] = ()
    _undated: Mapping[str, int] = field(default_factory=dict)
    # A report's trend may need a count of its own.
    _for_report: Callable[[Findings], Findings] = lambda findings: findings
    _progress: Progress = iter
    _events: Mapping[str, int] = field(default_factory=dict)

    @property
    def model(self) -> str:
        return self._findings.study.name

    @property
    def scale(self) -> Scale:
        return self._findings.study.scale

    @cached_property
    def fits(self) -> Table[FitRow]:
        """One row for each period, group level and form."""
        return Table(FitRow, fit_rows(self._findings, self._periods, self._progress))

    @cached_property
    def cutoffs(self) -> Table[CutoffRow]:
        """Each period against its operating point and the guidelines."""
        return Table(CutoffRow, cutoff_rows(self._findings, self._periods, self._progress))

    @cached_property
    def comparisons(self) -> Table[ComparisonRow]:
        """Later periods against earlier ones, with the test at equal risk."""
        return Table(ComparisonRow, comparison_rows(self._findings))

    @cached_property
    def burden(self) -> Table[BurdenRow]:
        """How often a stream alerts at each cut-off in each period, and how early."""
        rows = (
            burden_rows(period_fields(self._findings, label, practice.period), practice)
            for label, practice in self._periods
        )
        return Table(BurdenRow, chain.from_iterable(rows))

    @cached_property
    def impact(self) -> Table[ImpactRow]:
        """The jump in treatment, and in the outcome, at each operating point in each period."""
        rows = (
            impact_rows(period_fields(self._findings, label, practice.period), practice)
            for label, practice in self._progress(self._periods)
        )
        return Table(ImpactRow, chain.from_iterable(rows))

    @cached_property
    def subgroups(self) -> Table[SubgroupRow]:
        """Each level against its group's reference level, at equal risk."""
        rows = (
            subgroup_rows(period_fields(self._findings, label, practice.period), practice, outcomes)
            for label, practice, outcomes in self._variation_periods
        )
        return Table(SubgroupRow, chain.from_iterable(rows))

    @cached_property
    def clinicians(self) -> Table[ClinicianRow]:
        """Each clinician's tendency to treat at equal risk."""
        rows = (
            clinician_rows(period_fields(self._findings, label, practice.period), practice)
            for label, practice, _ in self._variation_periods
        )
        return Table(ClinicianRow, chain.from_iterable(rows))

    @cached_property
    def performance_table(self) -> Table[PerformanceRow]:
        """The score against outcomes, for each period, group level and basis."""
        periods = self._progress(self._periods)
        return Table(PerformanceRow, performance_rows(self._findings, periods))

    @cached_property
    def left_out(self) -> Table[ReasonRow]:
        """Rows that were rejected, excluded, or counted with a caveat, by reason."""
        return Table(
            ReasonRow, reason_rows(self._findings, self._periods, self._undated, self._events)
        )

    @property
    def performance(self) -> Performance | None:
        """The score against outcomes: AUC, Harrell's C, calibration, and measures at a cut-off."""
        return self._view.performance

    @property
    def alert_effect(self) -> DisclosedAlertEffect | None:
        """The jump at the operating point now, before it came into force, and over time."""
        return View(self._for_report(self._findings)).alert_effect

    @property
    def zones(self) -> DisclosedZones | None:
        """Possible commissions and omissions in the headline period."""
        return self._view.current.zones if self._view.current else None

    @property
    def forms(self) -> list[DisclosedFormComparison]:
        """The further forms named in `report.forms`, beside the paper's two, out of sample."""
        return self._view.forms

    @property
    def candidates(self) -> list[Candidate]:
        """What other operating points would flag."""
        return self._view.candidates

    def threshold_at(self, chance: float | str) -> Threshold:
        """The score at which this share of patients is treated, in the headline period."""
        chance = score_from(chance, Scale.PROBABILITY)
        if not 0 < chance < 1:
            raise MonitorError(f"{chance} is not a chance between 0 and 1. Give it like 0.25.")
        current = self._view.current
        return current.threshold_at(chance) if current else Threshold(Status.TOO_FEW)

    def figures(self) -> dict[str, Figure]:
        """The report's figures, by name."""
        return figures(View(self._for_report(self._findings)))

    def to_frame(self) -> pd.DataFrame:
        return self.fits.to_frame()

    def report(self, path: str | PathLike[str] | None = None) -> str:
        """The full report as one HTML document, also written to `path` if one is given."""
        page = render_report(View(self._for_report(self._findings)), self.provenance, self._alerts)
        if path is not None:
            _save(page, Path(path))
        return page

    def __repr__(self) -> str:
        return repr(self.fits)

    @cached_property
    def _view(self) -> View:
        return View.for_analyst(self._findings)

    @property
    def _variation_periods(self) -> list[tuple[str, PeriodFits, Period | None]]:
        """Periods with their outcomes. One window is too small for it, so a history is pooled."""
        findings = self._findings
        if findings.signals is None:
            return [(label, p, findings.outcomes and p.period) for label, p in self._periods]
        pooled = [
            ("baseline", findings.baseline, None),
            ("current", findings.current, findings.outcomes),
        ]
        return [(label, practice, outcomes) for label, practice, outcomes in pooled if practice]


def _save(page: str, path: Path) -> None:
    try:
        if path.is_file() and path.stat().st_size:
            # A slip of the shell's completion could name the store or the data.
            with path.open("rb") as earlier:
                is_page = earlier.read(9).lower() == b"<!doctype"
            if not (is_page or path.suffix.lower() in (".html", ".htm")):
                raise MonitorError(f"{path} exists and is no report. Choose another path.")
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise MonitorError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
