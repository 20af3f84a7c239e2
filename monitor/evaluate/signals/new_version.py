"""Whether the model's version has just changed. It is news, and clears by itself."""

from datetime import timedelta

from monitor.counts import MISSING
from monitor.evaluate.evidence import Evidence
from monitor.evaluate.signals.types import Signal, SignalKind, SignalResult, Wording
from monitor.evaluate.versions import last_version

NEWS_FOR = timedelta(days=45)

WORDING = Wording(
    title="The model has a new version",
    test="a change of version",
    explanation="Version {{ facts.version }} has replaced version {{ facts.before }}, and from "
    "{{ facts.since | day }} thresholds are on its scale. "
    "{% if facts.matched %}Patients are matched to the baseline by the rank of their score, which "
    "assumes that the patient mix held over the change. The number treated at equal rank is still "
    "tested, but not the shape of the curve."
    "{% else %}Its scores cannot be matched to the earlier ones by rank.{% endif %}",
    action="Check that any operating point still suits the new scale. "
    "{% if facts.get('matched') %}Once the new version has run steadily for some months, accept "
    "those as the baseline, which restores the whole test."
    "{% else %}Move the baseline to a period under the new version.{% endif %}",
)


def check(evidence: Evidence) -> SignalResult:
    closed = evidence.history.closed
    run = last_version(closed)
    if len(run) == len(closed) or run[-1].window.start - run[0].window.start > NEWS_FOR:
        return None
    earlier = closed[: -len(run)]
    facts: dict[str, float | str] = {
        "since": run[0].window.start.isoformat(),
        "version": run[0].version or MISSING,
        "before": earlier[-1].version or MISSING,
        "matched": float(any(counts.tallies for counts in earlier)),
    }
    return Signal(SignalKind.NEW_VERSION, run[0].window.end, facts=facts)
