"""Findings, through the disclosure rule, into what metrics and dashboards show."""

from collections.abc import Collection, Mapping
from datetime import date

from monitor.counts import EVERYONE
from monitor.disclosure import Disclosure
from monitor.disclosure.policy import for_publication
from monitor.evaluate.alert_effect import AlertEffect
from monitor.evaluate.findings import Findings
from monitor.evaluate.practice import PeriodFits
from monitor.evaluate.signals.types import SignalKind, Signals
from monitor.views.model import headline_performance
from monitor.views.performance.alert_burden import burden
from monitor.views.performance.table import performance_table
from monitor.views.row_types import threshold_fields
from monitor.views.summary import DisclosedLevel, Summary
from monitor.views.variation import disclosed_differences
from monitor.windows import Window


def summarize(findings: Findings) -> Summary:
    study, current, windows = findings.study, findings.current, findings.windows
    rule = for_publication(study)
    point, outcomes = findings.operating_point, findings.outcomes
    signals = findings.signals or Signals()
    drift = next((s.change for s in signals.active if s.kind is SignalKind.DRIFT), None)
    effect = AlertEffect.of(findings)
    jump = rule.jump(effect.now.treatment) if effect else None
    outcome = effect.with_outcomes.outcome if effect and effect.with_outcomes else None
    alerts = current and burden(current, outcomes, rule, point)
    return Summary(
        study.scale,
        findings.form,
        findings.form_is_provisional,
        len(windows),
        closed_through=windows[-1].period.span.end if windows else None,
        span=current.period.span if current else None,
        fit=rule.fit(current.fit()) if current else None,
        baseline_fit=rule.fit(findings.baseline.fit()) if findings.baseline else None,
        operating_point=point,
        at_operating_point=rule.cutoff(current.at(point))
        if current and point is not None
        else None,
        at_guidelines=[rule.cutoff(current.at(cut)) for cut in study.guidelines] if current else [],
        levels=_levels(current, rule) if current else [],
        contrasts={name: rule.contrast(c) for name, c in findings.contrasts.items()},
        rejected=rule.reasons(windows[-1].period.rejected) if windows else {},
        jump_status=jump.status if jump else None,
        treatment_jump=jump.size if jump else None,
        outcome_jump=rule.jump(outcome).size if outcome else None,
        burden=alerts.cutoffs if alerts else (),
        performance=headline_performance(findings),
        performance_table=performance_table(outcomes, study, rule, point) if outcomes else (),
        cannot_judge={kind.value: reason for kind, reason in signals.cannot_judge.items()},
        drift=(drift.direction, 1 if drift.log_odds > 0 else -1) if drift else None,
        may_be_rescaled=drift is not None and findings.may_be_rescaled,
        detectable_per_1000=signals.sensitivity.per_1000 if signals.sensitivity else None,
    )


def _levels(practice: PeriodFits, rule: Disclosure) -> list[DisclosedLevel]:
    fits, differences = rule.fits(practice.fits()), disclosed_differences(practice, rule)
    del fits[EVERYONE]
    return [DisclosedLevel(*level, fit, differences.get(level)) for level, fit in fits.items()]


def history_rows(
    findings: Findings, earlier: Mapping[date, Mapping[str, object]], stale: Collection[Window]
) -> list[dict[str, object]]:
    """A row for each closed window. One that is published and unchanged is not fitted again."""
    study, signals = findings.study, findings.signals
    rule = for_publication(study)
    rows = []
    for practice in findings.windows:
        window, form = practice.period.span, practice.form.name
        row = dict(earlier.get(window.start, {}))
        is_same = (row.get("form"), row.get("operating_point")) == (form, practice.operating_point)
        if window in stale or not is_same or findings.form_is_provisional:
            fit = rule.fit(practice.fit())
            row = {"n": fit.n, "treated_share": fit.treated_share, **threshold_fields(fit)}
        row |= {
            "model": study.name,
            "window_start": window.start,
            "window_end": window.end,
            "scale": study.scale.value,
            "form": form,
            "in_baseline": findings.in_baseline(window),
            "drift": findings.drift_was_active(window),
            "data_fault": signals and signals.faults.get(window),
            "operating_point": practice.operating_point,
            "version": practice.period.windows[-1].version,
        }
        rows.append(row)
    return rows
