"""From findings to flat rows. Small counts go; the others stay exact where that is safe."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any

from monitor.counts import EVERYONE, MISSING, Level, Period
from monitor.disclosure.policy import for_analyst, for_analyst_counts
from monitor.evaluate.findings import Findings
from monitor.evaluate.practice import PeriodFits
from monitor.views.patients.attrition import disclosed_events
from monitor.views.row_types import (
    ComparisonRow,
    CutoffRow,
    FitRow,
    ReasonRow,
    estimate_fields,
    threshold_fields,
)
from monitor.windows import Window

Periods = Sequence[tuple[str, PeriodFits]]
# Wraps the periods as they are fitted, for a progress bar.
Progress = Callable[[Periods], Iterable[tuple[str, PeriodFits]]]


def period_fields(findings: Findings, label: str, period: Period) -> dict[str, Any]:
    (start, end), last = _dates(period.span), period.windows[-1]
    version = findings.version_changes[-1].after if last.is_matched else last.version
    return {
        "model": findings.study.name,
        "start": start,
        "end": end,
        "period": label,
        "version": MISSING if version == "" else version,
    }


def fit_rows(findings: Findings, periods: Periods, progress: Progress) -> Iterator[FitRow]:
    seen = set[Level]()
    shown = [practice.period for _, practice in periods]
    for label, practice in progress(periods):
        span = practice.period.span
        # A level keeps its row, and so its signal, in a period when nobody was in it.
        seen |= set(practice.period.levels)
        levels = [EVERYONE, *sorted(seen - {EVERYONE})]
        rule = for_analyst_counts(findings.study, practice.period, shown)
        by_form = [
            rule.fits({level: practice.fit(level, form) for level in levels})
            for form in practice.reported_forms
        ]
        for level, fit in ((level, fits[level]) for level in levels for fits in by_form):
            yield FitRow(
                **period_fields(findings, label, practice.period),
                group=level.group,
                level=level.name,
                form=fit.form,
                selected=fit.form == practice.form.name,
                n=fit.n,
                treated=fit.treated,
                slope=fit.slope,
                intercept=fit.intercept,
                brier=fit.brier,
                **threshold_fields(fit),
                drift=findings.drift_was_active(span, level) if findings.signals else None,
            )


def cutoff_rows(findings: Findings, periods: Periods, progress: Progress) -> Iterator[CutoffRow]:
    for label, practice in progress(periods):
        guidelines = [("guideline", cutoff) for cutoff in practice.study.guidelines]
        for kind, cutoff in [("operating_point", practice.operating_point), *guidelines]:
            if cutoff is None:
                continue
            at = for_analyst(practice.study, practice.period).cutoff(practice.at(cutoff))
            yield CutoffRow(
                **period_fields(findings, label, practice.period),
                kind=kind,
                cutoff=cutoff,
                **estimate_fields(
                    majority_gap=at.majority_gap, rate_gap=at.rate_gap, chance=at.chance
                ),
                flagged_share=at.flagged_share,
                flagged_untreated_share=at.flagged_untreated_share,
                unflagged_treated_share=at.unflagged_treated_share,
            )


def comparison_rows(findings: Findings) -> Iterator[ComparisonRow]:
    for name, contrast in findings.contrasts.items():
        rule = for_analyst(findings.study, contrast.earlier.period, contrast.later.period)
        shown = rule.contrast(contrast)
        start, end = _dates(shown.earlier)
        yield ComparisonRow(
            **period_fields(findings, name, contrast.later.period),
            earlier_start=start,
            earlier_end=end,
            **estimate_fields(
                majority_change=shown.majority,
                rate_change=shown.rate,
                practice_per_1000=shown.practice_per_1000,
            ),
            p_value=shown.p_value,
        )


def reason_rows(
    findings: Findings, periods: Periods, undated: Mapping[str, int], events: Mapping[str, int]
) -> Iterator[ReasonRow]:
    for label, practice in periods:
        rule = for_analyst(practice.study, practice.period)
        where = period_fields(findings, label, practice.period)
        for kind in ("rejected", "excluded", "noted"):
            for reason, n in rule.reasons(getattr(practice.period, kind)).items():
                yield ReasonRow(**where, kind=kind, reason=reason, n=n)
    for reason, n in for_analyst(findings.study).reasons(undated).items():
        yield ReasonRow(findings.study.name, None, None, "undated", "rejected", reason, n)
    for reason, n in disclosed_events(findings.study, events).items():
        yield ReasonRow(findings.study.name, None, None, "all", "events", reason, n)


def _dates(span: Window) -> tuple[date | None, date | None]:
    return (
        None if span.start == date.min else span.start,
        None if span.end == date.max else span.end,
    )
