"""Whether a learned threshold is farther from the operating point than its owner tolerates."""

from datetime import timedelta

from monitor.counts import Period, WindowCounts
from monitor.evaluate.evidence import Evidence
from monitor.evaluate.practice import PeriodFits
from monitor.evaluate.signals.types import CannotJudge, Signal, SignalKind, SignalResult
from monitor.evaluate.versions import last_version
from monitor.stats.equation import Fit
from monitor.stats.threshold import Status, Threshold

WITHIN, UNCLEAR = "within", "unclear"


def check(evidence: Evidence) -> SignalResult:
    """Raised when current practice's whole interval is outside the tolerance, and active until
    the threshold itself is inside."""
    model, history, tolerance = evidence.model, evidence.history, evidence.model.alarms.tolerance
    if tolerance is None or not history.closed:
        return None
    last_day = history.closed[-1].window.last_day
    points = [point for point in model.operating_point if point.since <= last_day]
    if not points:
        return CannotJudge.NO_OPERATING_POINT
    usable = [
        counts
        for counts in last_version(history.closed)
        if counts.window.end > points[-1].since
        and counts.window not in evidence.faulty
        and counts.tally().total
    ]
    band = points[-1].value - tolerance, points[-1].value + tolerance
    verdict: CannotJudge | None = CannotJudge.NO_THRESHOLD
    # Search backwards for the last clear verdict, to avoid fitting every window.
    for end in reversed(_month_ends(usable)):
        last = usable[end - 1].window
        start = last.end - timedelta(days=366)
        if evidence.steady_since <= last.start:
            start = max(start, evidence.steady_since)
        year = Period([counts for counts in usable[:end] if counts.window.start >= start])
        fit = PeriodFits(year, model, evidence.forms).fit()
        threshold = fit.majority if model.alarms.tolerance_on == "majority_vote" else fit.rate
        side = _side(fit, threshold, band)
        if side is None:
            break
        verdict = None
        if side == WITHIN:
            return None
        if side != UNCLEAR:
            facts: dict[str, float | str] = {
                "threshold": model.alarms.tolerance_on,
                "side": side,
                "operating_point": points[-1].value,
                "tolerance": tolerance,
            }
            return Signal(SignalKind.OPERATING_POINT_GAP, year.span.end, facts=facts)
    return verdict


def _month_ends(windows: list[WindowCounts]) -> list[int]:
    """How many windows had closed at the end of each month."""
    spans = (counts.window for counts in windows)
    return [count for count, span in enumerate(spans, 1) if span.start < span.end.replace(day=1)]


def _side(fit: Fit, threshold: Threshold, band: tuple[float, float]) -> str | None:
    """None where the fit has no threshold at all."""
    curve = fit.equation
    if threshold.status is Status.NOT_REACHED and curve:
        # Off the scale, or beyond the scores seen: the curve stays to one side of a half.
        edges = [min(max(edge, 0), 1) for edge in band] if curve.scale.is_risk else band
        low, high = map(curve.probability_at, edges)
        if high and high.high is not None and high.high < 0.5:
            return "above"
        return "below" if low and low.low is not None and low.low > 0.5 else UNCLEAR
    if threshold.low is not None and threshold.low > band[1]:
        return "above"
    if threshold.high is not None and threshold.high < band[0]:
        return "below"
    if threshold.value is None:
        return WITHIN if threshold.status is Status.SEPARATED else None
    return WITHIN if band[0] <= threshold.value <= band[1] else UNCLEAR
