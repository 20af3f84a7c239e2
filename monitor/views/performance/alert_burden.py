"""A stream's alerts at each cut-off, as they may be shown. None is suppressed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from monitor.counts import Period
from monitor.disclosure import Disclosure
from monitor.disclosure.policy import for_publication
from monitor.disclosure.types import DisclosedBurden
from monitor.evaluate.practice import PeriodFits
from monitor.stats.alert_burden import AlertCounts, Counted, counted_in_all, total, waits
from monitor.views.row_types import PeriodRow
from monitor.windows import Window

USEFUL = 0.01, 0.5  # a round score is a candidate if the share of stays that reach it lies between


@dataclass(frozen=True)
class BurdenRow(DisclosedBurden, PeriodRow):
    pass


@dataclass(frozen=True)
class Burden:
    span: Window
    outcome_span: Window | None
    cutoffs: Sequence[DisclosedBurden]

    @property
    def at_operating_point(self) -> DisclosedBurden | None:
        return next((at for at in self.cutoffs if at.kind == "operating_point"), None)


def burden(
    practice: PeriodFits, outcomes: Period | None, rule: Disclosure, operating_point: float | None
) -> Burden | None:
    """None unless it is a stream."""
    period, study = practice.period, practice.study
    if not (parts := _alerts(period)):
        return None
    settled = _alerts(outcomes) if outcomes else []
    stays, days = period.tally().total, sum(part.patient_days for part in parts)
    alerted = {cutoff: total(parts, cutoff, Counted.STAYS) for cutoff in counted_in_all(parts)}
    kinds = dict.fromkeys(study.cutoffs, "candidate") | dict.fromkeys(study.guidelines, "guideline")
    kinds |= {} if operating_point is None else {operating_point: "operating_point"}
    kinds = {cutoff: kind for cutoff, kind in kinds.items() if cutoff in alerted}
    for cutoff, n in alerted.items():
        # Two shares must not differ by a small count.
        is_apart = all(abs(n - alerted[other]) >= max(rule.fewest, 1) for other in kinds)
        if is_apart and n >= rule.fewest and USEFUL[0] <= n / stays <= USEFUL[1]:
            kinds[cutoff] = "candidate"

    def quartiles(among: Sequence[AlertCounts], cutoff: float, what: Counted) -> Sequence[Any]:
        found = waits(among, cutoff, what)
        # A quartile describes the few patients beyond it.
        if not found.n or rule.is_small(max(found.n // 4, 1)):
            return [None] * 3
        return [rule.digits(found.quartiles[k], 2) for k in (1, 0, 2)]

    def at(cutoff: float) -> DisclosedBurden:
        share = rule.share(alerted[cutoff], stays)
        alerts = rule.count(total(parts, cutoff, Counted.ALERTS))
        is_shown = share is not None and alerts is not None and days
        return DisclosedBurden(
            kinds[cutoff],
            cutoff,
            share,
            rule.digits(100 * (alerts or 0) / days, 2) if is_shown else None,
            *quartiles(parts, cutoff, Counted.TO_TREATMENT),
            *quartiles(settled, cutoff, Counted.TO_OUTCOME),
        )

    outcome_span = outcomes.span if outcomes and study.events.outcome else None
    return Burden(period.span, outcome_span, [*map(at, sorted(kinds))]) if kinds else None


def burden_rows(where: dict[str, Any], practice: PeriodFits) -> Iterator[BurdenRow]:
    """Always rounded: exact shares could be set against the exact counts at the same cut-offs."""
    known = [counts for counts in practice.period.windows if counts.tally().outcome_known.any()]
    rule = for_publication(practice.study)
    found = burden(practice, Period(known) if known else None, rule, practice.operating_point)
    for at in found.cutoffs if found else ():
        yield BurdenRow(**where, **vars(at))


def _alerts(period: Period) -> list[AlertCounts]:
    return [counts.alerts for counts in period.windows if counts.alerts]
