"""A model's state and headline figures, at the terminal."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from monitor.cli.output import formats
from monitor.cli.output.terminal import say
from monitor.stats.threshold import Estimate
from monitor.views.state import ModelState
from monitor.views.summary import Health, Summary


def print_health(health: Health) -> None:
    _print(_health_lines(health))


def print_pack_mail(health: Health) -> None:
    if lines := [*_failure_lines(health), *_mail_lines(health)]:
        say("The committee pack", "bold")
        _print(lines)


def print_summary(summary: Summary) -> None:
    _print(_summary_lines(summary))


def _print(lines: Iterable[tuple[str, str]]) -> None:
    say("".join(f"  {label:<17}{text}\n" for label, text in lines))


def _health_lines(health: Health) -> Iterator[tuple[str, str]]:
    yield "State", ModelState.of_health(health).badge
    yield "Last success", formats.moment(health.last_success)
    yield from _failure_lines(health)
    if health.horizon:
        yield "Data horizon", str(health.horizon)
    if health.summary:
        yield from _summary_lines(health.summary)
        if not health.alerts:
            yield "Alerts", "none"
    for alert in health.alerts:
        acknowledged = ", acknowledged" if alert.acknowledged_at else ""
        yield "Alert", f"{formats.alert(alert)} since {alert.since}{acknowledged}"
    if health.silenced_until and health.silenced_until > datetime.now(UTC):
        yield "Silenced until", formats.moment(health.silenced_until)
    yield from _mail_lines(health)


def _failure_lines(health: Health) -> Iterator[tuple[str, str]]:
    if health.error:
        yield "Failing", f"{formats.moment(health.last_failure)}: {health.error}"


def _mail_lines(health: Health) -> Iterator[tuple[str, str]]:
    if health.mail_waiting or health.mail_failed:
        yield "Mail", f"{health.mail_waiting} waiting, {health.mail_failed} refused"


def _jump(size: Estimate | None) -> str | None:
    if size is None:
        return None
    shown = formats.interval(size.value, size.low, size.high, lambda share: f"{100 * share:+.1f}")
    return f"{shown} treated per 100"


def _summary_lines(summary: Summary) -> Iterator[tuple[str, str]]:
    scale, fit = summary.scale, summary.fit
    yield "Closed windows", f"{summary.closed_windows:,}"
    if fit and summary.span:
        yield "Headline period", formats.days(summary.span.start, summary.span.end)
        yield (
            "Decisions",
            f"{formats.count(fit.n)} (rounded); {formats.share(fit.treated_share)} treated",
        )
        yield "Form", summary.form + (", provisional" if summary.form_is_provisional else "")
        yield "Majority vote", formats.threshold(fit.majority, scale)
        yield "Treatment rate", formats.threshold(fit.rate, scale)
    if summary.operating_point is not None:
        yield "Operating point", scale.show(summary.operating_point, 6)
    if summary.jump_status:
        yield "Jump there", _jump(summary.treatment_jump) or summary.jump_status.replace("_", " ")
    for reason, n in summary.rejected.items():
        yield "Rejected rows", f"{reason}: {formats.count(n)} in the last window"
    for reason, n in summary.undated.items():
        yield "Rejected rows", f"{reason}: {formats.count(n)} in the source"
    if held := summary.held_back:
        yield "Held back", f"new counts in {formats.days(held[0].start, held[-1].end)}"
    if summary.detectable_per_1000:
        yield "Could detect", f"a lasting change of {summary.detectable_per_1000} treated per 1,000"
    for kind, reason in summary.cannot_judge.items():
        yield "Cannot judge", f"{kind}: {reason.replace('_', ' ')}"
