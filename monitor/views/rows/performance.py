"""Performance as flat rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields

from monitor.counts import Period
from monitor.disclosure.policy import for_analyst
from monitor.disclosure.types import Availability
from monitor.evaluate.findings import Findings
from monitor.evaluate.practice import PeriodFits
from monitor.stats.outcomes import Basis
from monitor.views.performance.table import performance_table
from monitor.views.row_types import PeriodRow, estimate_fields
from monitor.views.rows.fits import period_fields


@dataclass(frozen=True)
class PerformanceRow(PeriodRow):
    """The measures from `flagged_share` on are at `cutoff`, the operating point."""

    group: str
    level: str
    basis: Basis
    leading: bool
    status: Availability
    n: int | None
    horizon: float | None
    cutoff: float | None
    outcome_share: float | None
    outcome_share_low: float | None
    outcome_share_high: float | None
    auc: float | None
    auc_low: float | None
    auc_high: float | None
    average_precision: float | None
    average_precision_low: float | None
    average_precision_high: float | None
    observed_over_expected: float | None
    observed_over_expected_low: float | None
    observed_over_expected_high: float | None
    calibration_slope: float | None
    calibration_slope_low: float | None
    calibration_slope_high: float | None
    flagged_share: float | None
    flagged_share_low: float | None
    flagged_share_high: float | None
    sensitivity: float | None
    sensitivity_low: float | None
    sensitivity_high: float | None
    specificity: float | None
    specificity_low: float | None
    specificity_high: float | None
    ppv: float | None
    ppv_low: float | None
    ppv_high: float | None
    npv: float | None
    npv_low: float | None
    npv_high: float | None
    accuracy: float | None
    accuracy_low: float | None
    accuracy_high: float | None
    f1: float | None
    f1_low: float | None
    f1_high: float | None
    f05: float | None
    f05_low: float | None
    f05_high: float | None
    f2: float | None
    f2_low: float | None
    f2_high: float | None
    likelihood_ratio: float | None
    likelihood_ratio_low: float | None
    likelihood_ratio_high: float | None
    number_needed_to_evaluate: float | None
    number_needed_to_evaluate_low: float | None
    number_needed_to_evaluate_high: float | None
    net_benefit: float | None
    net_benefit_low: float | None
    net_benefit_high: float | None


MEASURE_NAMES = [f.name.removesuffix("_low") for f in fields(PerformanceRow) if "_low" in f.name]


def performance_rows(
    findings: Findings, periods: Iterable[tuple[str, PeriodFits]]
) -> Iterator[PerformanceRow]:
    """A history also gets its pooled baseline and latest outcomes, since one window has few."""
    if findings.outcomes is None:
        return
    for label, practice in periods:
        yield from _rows(findings, label, practice.period)
    if findings.signals and findings.baseline:
        yield from _rows(findings, "whole_baseline", findings.baseline.period)
    if findings.signals:
        yield from _rows(findings, "current", findings.outcomes)


def _rows(findings: Findings, label: str, period: Period) -> Iterator[PerformanceRow]:
    study = findings.study
    if not (period.tally().outcome_known.any() or period.survival):
        return
    cutoff = study.operating_point_on(period.span.last_day)
    cutoff = findings.operating_point if cutoff is None or label == "current" else cutoff
    for found in performance_table(period, study, for_analyst(study, period), cutoff):
        own = [counts for counts in period.windows if found.span.holds(counts.window)]
        yield PerformanceRow(
            **period_fields(findings, label, Period(own)),
            group=found.group,
            level=found.level,
            basis=found.basis,
            leading=found.leading,
            status=found.status,
            n=found.n,
            horizon=study.risk_horizon,
            cutoff=cutoff,
            **estimate_fields(**{name: found.measures.get(name) for name in MEASURE_NAMES}),
        )
