"""Patients for chart review, straight from the source. Nothing of them is stored."""

from dataclasses import dataclass
from datetime import date, datetime

from monitor import sources
from monitor.config.model import Model
from monitor.config.types import score_from
from monitor.errors import MonitorError
from monitor.pipeline.history import stored_findings
from monitor.sources.request import Request
from monitor.store import Store
from monitor.windows import Window
lazy from monitor.sources.review_list import Review


@dataclass(frozen=True)
class ChartReview:
    span: Window
    treated_below: float | None
    untreated_from: float | None
    found: Review


def chart_review(
    store: Store,
    model: Model,
    days: tuple[date | None, date | None],
    cutoffs: tuple[str | None, str | None],
    now: datetime,
) -> ChartReview:
    """By default, the report's headline period and the edges of its three zones."""
    stored = stored_findings(store, model, now)
    if stored is None or stored.settings_changed or stored.findings.current is None:
        raise MonitorError(f"{model.name} has no results under these settings. `run` makes them.")
    headline, closed = stored.findings.current, [w.period.span for w in stored.findings.windows]
    start = days[0] or headline.period.span.start
    # Past the last closed window, "untreated" may only mean "not treated yet".
    span = Window(start, min(days[1] or date.max, closed[-1].end))
    if span.days <= 0:
        raise MonitorError(f"That period holds no closed day; the last is {closed[-1].last_day}.")

    # The cut-offs are on the headline's scale, which an earlier version's scores are not.
    for change in stored.findings.version_changes[-1:]:
        if span.start < change.day:
            raise MonitorError(
                f"Scores before {change.day} are on the scale of version {change.before}. "
                "Give --from that day or a later one."
            )

    equation = headline.fit().equation

    def edge(typed: str | None, chance: float) -> float | None:
        if typed is None:
            return equation.threshold_at(chance).value if equation else None
        return score_from(typed, model.scale)

    below, above = edge(cutoffs[0], model.report.rare_chance), edge(cutoffs[1], 0.5)
    if below is None and above is None:
        raise MonitorError("No threshold was learned. Give --treated-below or --untreated-from.")
    # Repeated scores are settled window by window, as in the counts.
    windows = [
        Window(max(w.start, span.start), min(w.end, span.end))
        for w in model.window.windows(span.start, span.last_day)
    ]
    request = Request(model, windows, now, only_version=headline.period.windows[-1].version)
    found = sources.review_rows(request, treated_below=below, untreated_from=above)
    return ChartReview(span, below, above, found)
