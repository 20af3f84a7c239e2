"""Findings, through the disclosure rule, into what metrics and dashboards show."""

from collections.abc import Mapping, Sequence
from datetime import date

from monitor.counts import EVERYONE
from monitor.disclosure import Disclosure
from monitor.evaluate.findings import Findings
from monitor.evaluate.practice import Contrast, Practice
from monitor.pipeline.tables import threshold_fields
from monitor.store.history import Kept
from monitor.summary import ShownContrast, ShownLevel, Summary


def summarise(findings: Findings) -> Summary:
    study, current, windows = findings.study, findings.current, findings.windows
    rule = Disclosure(study.min_cell_size, published=True)
    point = findings.operating_point
    cannot_judge = findings.signals.cannot_judge if findings.signals else {}
    return Summary(
        study.scale,
        findings.forms.held.name,
        findings.form_is_provisional,
        len(windows),
        closed_through=windows[-1].period.span.end if windows else None,
        span=current and current.period.span,
        fit=current and rule.fit(current.fit()),
        baseline_fit=findings.baseline and rule.fit(findings.baseline.fit()),
        operating_point=point,
        at_operating_point=rule.cutoff(current.at(point))
        if current and point is not None
        else None,
        at_guidelines=[rule.cutoff(current.at(cut)) for cut in study.guidelines] if current else [],
        levels=_levels(current, rule) if current else [],
        contrasts={name: shown_contrast(c, rule) for name, c in findings.contrasts.items()},
        rejected=rule.reasons(windows[-1].period.rejected) if windows else {},
        cannot_judge={kind.value: reason for kind, reason in cannot_judge.items()},
    )


def _levels(practice: Practice, rule: Disclosure) -> list[ShownLevel]:
    fits = rule.fits(practice.fits())
    return [ShownLevel(*level, fit) for level, fit in fits.items() if level != EVERYONE]


def shown_contrast(contrast: Contrast, rule: Disclosure) -> ShownContrast:
    sides = (contrast.earlier, contrast.later)
    earlier, later = (side.period.span for side in sides)
    if not all(rule.allows(side.fit().n, side.fit().treated) for side in sides):
        return ShownContrast(earlier, later)
    test = contrast.at_equal_risk
    return ShownContrast(
        earlier,
        later,
        rule.estimate(contrast.majority),
        rule.estimate(contrast.rate),
        test and rule.estimate(test.practice_per_1000),
        test and rule.digits(test.p_value),
    )


def history_rows(
    findings: Findings, earlier: Mapping[date, Mapping[str, object]], changed: Sequence[Kept]
) -> list[dict[str, object]]:
    """A row for each closed window. One that is published and unchanged is not fitted again."""
    study, form, signals = findings.study, findings.forms.held.name, findings.signals
    rule = Disclosure(study.min_cell_size, published=True)
    stale = {kept.counts.window for kept in changed}
    rows = []
    for practice in findings.windows:
        window = practice.period.span
        row = dict(earlier.get(window.start, {}))
        if window in stale or row.get("form") != form or findings.form_is_provisional:
            fit = rule.fit(practice.fit())
            row = {"n": fit.n, "treated_share": fit.treated_share, **threshold_fields(fit)}
        row |= {
            "model": study.name,
            "window_start": window.start,
            "window_end": window.end,
            "scale": study.scale.value,
            "form": form,
            "in_baseline": findings.in_baseline(window),
            "drift": findings.drift_stood(window),
            "data_fault": signals and signals.faults.get(window),
            "operating_point": practice.operating_point,
        }
        rows.append(row)
    return rows
