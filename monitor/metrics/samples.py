"""One model's stored state as samples. A summary has already passed the disclosure rule."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime, tzinfo
from typing import NamedTuple

from monitor.stats.threshold import Estimate, Threshold
from monitor.views import EVERYONE, DisclosedCutoff, DisclosedFit, Level, SignalKind
from monitor.views.state import ModelState
from monitor.views.summary import Health, Summary
from monitor.windows import midnight

MAX_LEVELS = 100
# Each further measure would add six series for every level.
BY_SUBGROUP = (
    *("auc", "observed_over_expected", "calibration_slope"),
    *("flagged_share", "sensitivity", "specificity", "ppv", "npv"),
)
KINDS = ("majority_vote", "treatment_rate")


class Sample(NamedTuple):
    name: str
    value: float | None
    labels: Mapping[str, str] = {}


Samples = Iterator[Sample]


def of_state(health: Health, zone: tzinfo, cycle_due: datetime) -> Samples:
    """What every cycle changes."""
    return _labelled(_state(health, zone, cycle_due), health.model)


def of_pack(health: Health) -> Samples:
    """The committee pack's mail, which belongs to no model. One that cannot be made has failed."""
    failed = health.mail_failed + bool(health.error)
    return _labelled(_mail(replace(health, mail_failed=failed)), "")


def of_results(health: Health, zone: tzinfo) -> Samples:
    """What changes only with the summary or the alerts."""
    samples = [*_alerts(health)]
    if summary := health.summary:
        samples += [*_headline(summary, zone), *_changes(summary), *_subgroups(summary, health)]
        if summary.at_operating_point:
            samples += _at_cutoff(summary.at_operating_point, "operating_point")
        for label, at in {f"{at.cutoff:.12g}": at for at in summary.at_guidelines}.items():
            samples += _at_cutoff(at, label)
        samples += _burden(summary)
    return _labelled(samples, health.model)


def _labelled(samples: Iterable[Sample], model: str) -> Samples:
    return (Sample(name, value, {"model": model, **labels}) for name, value, labels in samples)


def _state(health: Health, zone: tzinfo, cycle_due: datetime) -> Samples:
    if health.last_success or health.error:
        yield Sample("last_cycle_successful", health.error is None)
    yield Sample("state", 1, {"state": ModelState.of_health(health)})
    yield Sample("cycle_failures_total", health.failures)
    yield _time("last_success", health.last_success, zone)
    yield _time("last_failure", health.last_failure, zone)
    yield _time("cycle_due", cycle_due, zone)
    yield _time("data_horizon", health.horizon, zone)
    yield _time("silenced_until", health.silenced_until, zone)
    yield from _mail(health)


def _mail(health: Health) -> Samples:
    yield Sample("mail_waiting", health.mail_waiting)
    yield Sample("mail_failed", health.mail_failed)
    yield _time("mail_waiting_since", health.mail_waiting_since, UTC)


def _alerts(health: Health) -> Samples:
    if health.summary is None and not health.alerts:
        return
    for kind in SignalKind:
        active = [alert for alert in health.alerts if alert.kind is kind]
        yield Sample("alert", bool(active), {"kind": kind})
        if active:
            acknowledged = all(alert.acknowledged_at for alert in active)
            yield Sample("alert_acknowledged", acknowledged, {"kind": kind})


def _headline(summary: Summary, zone: tzinfo) -> Samples:
    yield Sample("model_info", 1, {"scale": summary.scale, "form": summary.form})
    yield Sample("form_provisional", summary.form_is_provisional)
    yield Sample("operating_point", summary.operating_point)
    yield Sample("closed_windows", summary.closed_windows)
    yield _time("closed_through", summary.closed_through, zone)
    if fit := summary.fit:
        yield from _thresholds("learned_threshold", fit)
        yield from _statuses("learned_threshold", fit)
        yield Sample("decisions", fit.n)
        yield Sample("treated", fit.treated)
        yield Sample("treated_ratio", fit.treated_share)
        yield Sample("brier_score", fit.brier)
    if baseline := summary.baseline_fit:
        yield from _thresholds("baseline_threshold", baseline)
        yield Sample("baseline_treated_ratio", baseline.treated_share)
    if summary.jump_status:
        yield Sample("treatment_jump_status", 1, {"status": summary.jump_status})
    yield from _interval("treatment_jump_ratio", summary.treatment_jump)
    yield from _interval("outcome_jump_ratio", summary.outcome_jump)
    for reason, rows in summary.rejected.items():
        yield Sample("rejected_rows", rows, {"reason": reason})
    for reason, rows in summary.undated.items():
        yield Sample("undated_rows", rows, {"reason": reason})
    for measure, value in summary.performance.items():
        yield Sample("outcome_performance", value, {"measure": measure})
    yield from _performance(summary, EVERYONE)
    for row in summary.performance_table:
        if (row.group, row.level) == EVERYONE and row.leading and row.measures:
            yield Sample("performance_info", 1, {"basis": row.basis})
            yield _time("performance_through", row.span.end, zone)
    for kind, reason in summary.cannot_judge.items():
        yield Sample("cannot_judge", 1, {"kind": kind, "reason": reason})


def _changes(summary: Summary) -> Samples:
    if summary.detectable_per_1000:
        yield Sample("detectable_change_ratio", summary.detectable_per_1000 / 1000)
    for against, contrast in summary.contrasts.items():
        for kind, change in zip(KINDS, (contrast.majority, contrast.rate), strict=True):
            yield from _interval("threshold_change", change, kind=kind, against=against)
        change = _as_share(contrast.practice_per_1000)
        yield from _interval("practice_change_ratio", change, against=against)


def _at_cutoff(at: DisclosedCutoff, cutoff: str) -> Samples:
    for kind, gap in zip(KINDS, (at.majority_gap, at.rate_gap), strict=True):
        yield from _interval("threshold_gap", gap, kind=kind, cutoff=cutoff)
    yield from _interval("treatment_chance_ratio", at.chance, cutoff=cutoff)
    yield Sample("flagged_ratio", at.flagged_share, {"cutoff": cutoff})
    yield Sample("flagged_untreated_ratio", at.flagged_untreated_share, {"cutoff": cutoff})
    yield Sample("unflagged_treated_ratio", at.unflagged_treated_share, {"cutoff": cutoff})


def _burden(summary: Summary) -> Samples:
    for at in summary.burden:
        labels = {"cutoff": at.kind if at.kind == "operating_point" else f"{at.cutoff:.12g}"}
        yield Sample("stays_alerted_ratio", at.alerted_share, labels)
        yield Sample("alert_rate", at.alerts_per_100_days, labels)
        for event in ("treatment", "outcome"):
            for quartile, suffix in enumerate(("_q1", "", "_q3"), 1):
                hours = getattr(at, f"hours_to_{event}{suffix}")
                own = labels | {"quartile": str(quartile)}
                yield Sample(f"alert_to_{event}_seconds", hours and round(3600 * hours), own)


def _subgroups(summary: Summary, health: Health) -> Samples:
    alerted = {alert.level for alert in health.alerts if alert.kind is SignalKind.SUBGROUP_DRIFT}
    exported = sorted(
        summary.levels, key=lambda s: ((s.group, s.level) not in alerted, -(s.fit.n or 0))
    )[:MAX_LEVELS]
    yield Sample("subgroup_levels_omitted", len(summary.levels) - len(exported))
    for shown in exported:
        labels = {"group": shown.group, "level": shown.level}
        yield Sample("subgroup_alert", (shown.group, shown.level) in alerted, labels)
        yield Sample("subgroup_decisions", shown.fit.n, labels)
        yield Sample("subgroup_treated_ratio", shown.fit.treated_share, labels)
        yield from _thresholds("subgroup_threshold", shown.fit, **labels)
        yield from _statuses("subgroup_threshold", shown.fit, **labels)
        difference = _as_share(shown.difference_per_1000)
        yield from _interval("subgroup_difference_ratio", difference, **labels)
        yield from _performance(summary, Level(shown.group, shown.level))


def _performance(summary: Summary, level: Level) -> Samples:
    for row in (row for row in summary.performance_table if (row.group, row.level) == level):
        labels = {"group": row.group, "level": row.level, "basis": row.basis}
        for measure, estimate in row.measures.items():
            if level == EVERYONE or measure in BY_SUBGROUP:
                yield from _interval("performance", estimate, measure=measure, **labels)


def _thresholds(name: str, fit: DisclosedFit, **labels: str) -> Samples:
    for kind, threshold in zip(KINDS, (fit.majority, fit.rate), strict=True):
        yield from _interval(name, threshold, kind=kind, **labels)


def _statuses(name: str, fit: DisclosedFit, **labels: str) -> Samples:
    for kind, threshold in zip(KINDS, (fit.majority, fit.rate), strict=True):
        yield Sample(f"{name}_status", 1, {"kind": kind, "status": threshold.status, **labels})


def _interval(name: str, estimate: Estimate | Threshold | None, **labels: str) -> Samples:
    if estimate:
        yield Sample(name, estimate.value, labels)
        yield Sample(f"{name}_low", estimate.low, labels)
        yield Sample(f"{name}_high", estimate.high, labels)


def _as_share(per_1000: Estimate | None) -> Estimate | None:
    if per_1000 is None:
        return None
    ends = (None if end is None else round(end / 1000, 12) for end in (per_1000.low, per_1000.high))
    return Estimate(round(per_1000.value / 1000, 12), *ends)


def _time(name: str, when: date | None, zone: tzinfo) -> Sample:
    moment = when if isinstance(when, datetime | None) else midnight(when, zone)
    return Sample(f"{name}_timestamp_seconds", moment.timestamp() if moment else None)
