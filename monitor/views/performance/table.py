"""Every measure of performance, for each level and basis: the rows, the metrics and the report."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from monitor.config.model import Study
from monitor.counts import EVERYONE, Level, Period
from monitor.disclosure import Disclosure
from monitor.disclosure.outcomes import countable_levels, for_subtraction, split_at
from monitor.disclosure.types import Availability, DisclosedPerformance
from monitor.evaluate.outcomes import matured
from monitor.stats.outcomes import Basis, Outcomes
from monitor.stats.performance import AT_A_CUTOFF
from monitor.stats.threshold import Estimate
from monitor.views.performance import Performance


def performance_table(
    period: Period, study: Study, rule: Disclosure, cutoff: float | None
) -> list[DisclosedPerformance]:
    """By level, then basis."""
    period = matured(period, study) or period
    edges = [*([] if cutoff is None else [cutoff]), *study.cutoffs]
    seen = {level: Performance.of(period, study, rule, edges, level) for level in period.levels}
    leading = seen[EVERYONE].leading.basis
    sizes = rule.levels({level: (period.tally(level).total,) for level in seen})
    bases = {
        Basis.AS_TREATED: dict[Level, Performance | None](seen),
        Basis.WITHOUT_TREATMENT: {level: own.without_treatment for level, own in seen.items()},
    }
    measures = {basis: dict(_measures(own, period, rule, cutoff)) for basis, own in bases.items()}
    return [
        DisclosedPerformance(
            period.span,
            *level,
            basis,
            basis is leading,
            _availability(seen[level], bases[basis][level], study),
            rule.count(period.tally(level).total) if level in sizes else None,
            cutoff,
            measures[basis].get(level, {}),
        )
        for level in seen
        for basis in Basis
    ]


def _availability(seen: Performance, own: Performance | None, study: Study) -> Availability:
    if seen.unavailable:
        return Availability(seen.unavailable)
    if seen.is_suppressed or (own and own.is_suppressed):
        return Availability.SUPPRESSED
    if own:
        return Availability.OK
    return Availability.NOT_APPLICABLE if study.is_stream else Availability.NEARLY_ALL_TREATED


def _measures(
    levels: Mapping[Level, Performance | None],
    period: Period,
    rule: Disclosure,
    cutoff: float | None,
) -> Iterator[tuple[Level, dict[str, Estimate]]]:
    """A level hidden only to protect another keeps the measures that give no count."""
    if not any(own and own._found for own in levels.values()):
        return
    counted: dict[Level, Outcomes] = {
        level: own._found.outcomes if own and own._found else period.outcomes(level)
        for level, own in levels.items()
    }
    whole, split = (countable_levels(rule, counted, at) for at in (None, cutoff))
    for_whole, for_split = (
        for_subtraction(rule, [(one, split_at(one, at)) for one in counted.values()])
        for at in (None, cutoff)
    )
    for level, own in levels.items():
        if own is None or own.is_suppressed:
            continue
        found = {name: getattr(own, name) for name in ("auc", "calibration_slope")}
        if level in whole:
            totals = own if for_whole is rule else replace(own, _rule=for_whole)
            for name in ("average_precision", "outcome_share", "observed_over_expected"):
                found[name] = getattr(totals, name)
        if level in split and cutoff is not None:
            names = AT_A_CUTOFF.keys() - {"queue_rate"}
            names -= set() if own._outcomes.study.scale.is_risk else {"net_benefit"}
            at = own if for_split is rule else replace(own, _rule=for_split)
            found |= {"flagged_share": own.flagged_share(cutoff), **(at.at(cutoff, names) or {})}
        yield level, {name: estimate for name, estimate in sorted(found.items()) if estimate}
