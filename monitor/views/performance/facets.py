"""The periods and groups whose probability threshold plots are drawn side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

from monitor.counts import EVERYONE, Level, Period
from monitor.disclosure import Disclosure
from monitor.disclosure.types import DisclosedFit
from monitor.evaluate.findings import Findings
from monitor.evaluate.outcome_periods import levels_side_by_side, periods_side_by_side
from monitor.stats.curves import fit_form
from monitor.views.performance import Performance


@dataclass(frozen=True)
class Facet:
    """One probability threshold plot."""

    performance: Performance
    fit: DisclosedFit  # of the same patients, for its learned thresholds


def facets(findings: Findings, rule: Disclosure, edges: Sequence[float]) -> dict[str, Facet]:
    """Two periods side by side, or else the one; and then two groups."""
    if (latest := findings.outcomes) is None:
        return {}
    scale = findings.study.scale

    def facet(period: Period, level: Level = EVERYONE) -> Facet:
        # Only the thresholds' values are drawn, so the windows need not be kept apart.
        peers = (peer for peer in period.levels if peer.group == level.group)
        form = findings.forms.select(period)
        fits = {peer: fit_form([period.tally(peer)], form, scale) for peer in peers}
        return Facet(
            Performance.of(period, findings.study, rule, edges, level), rule.fits(fits)[level]
        )

    def whole(found: dict[str, Facet]) -> dict[str, Facet]:
        # Half of a pair could be subtracted from the total.
        is_whole = all(
            p.performance.has_curve and p.fit.treated is not None for p in found.values()
        )
        return found if is_whole else {}

    pair = dict(zip(("earlier", "later"), map(facet, periods_side_by_side(findings)), strict=False))
    groups = {"=".join(level): facet(latest, level) for level in levels_side_by_side(findings)}
    return (whole(pair) or whole({"all": facet(latest)})) | whole(groups)
