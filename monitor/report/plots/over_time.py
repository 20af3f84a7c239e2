"""The thresholds, and treatment at equal risk, window by window."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter

from monitor.report import filters
from monitor.report.plots import canvas
from monitor.stats.confusion import Band
from monitor.stats.threshold import Status
from monitor.views.model import View
from monitor.views.period import band_of
from monitor.windows import Window

EPOCH = date(1970, 1, 1)


def threshold(view: View, role: str, axes: Axes) -> None:
    thresholds = [getattr(point.fit, role) for point in view.trend]
    band, colour = band_of(thresholds), canvas.MARK_STYLES[role]["color"]
    usual = getattr(view.baseline.fit, role).value if view.baseline else None
    fixed = [point.value for point in view.operating_points] + ([usual] if usual else [])
    low, high = _limits(band, fixed)
    axes.set_ylim((0, min(high, 1.0)) if view.scale.is_risk else (low, high))
    axes.set_ylabel("Predicted risk" if view.scale.is_risk else "Score in points")
    axes.yaxis.set_major_formatter(canvas.score_ticks(view.scale))
    unreached = [
        t.status is Status.NOT_REACHED and (point.fit.treated_share or 0) < 0.5
        for t, point in zip(thresholds, view.trend, strict=True)
    ]
    _series(view, axes, band, colour, "Threshold, 95% band", np.array(unreached))
    if beyond := [p for p in view.trend if getattr(p.fit, role).status is Status.EXTRAPOLATED]:
        x, y = [middle(p.span) for p in beyond], [getattr(p.fit, role).value for p in beyond]
        axes.plot(x, y, "o", color=colour, mfc="white", markersize=4, label="Extrapolated")
    if usual is not None:
        # It is on the latest version's scale, so it starts where that does.
        start, end = axes.get_xlim()
        start = max([start, *(position(change.day) for change in view.version_changes)])
        axes.hlines(usual, start, end, canvas.GREY, linewidth=1.1, label="Baseline's threshold")
    if points := view.operating_points:
        days = np.clip([*(position(point.since) for point in points), np.inf], *axes.get_xlim())
        values = [*(point.value for point in points), points[-1].value]
        style = canvas.MARK_STYLES["operating_point"]
        axes.step(days, values, where="post", label="Operating point", **style)


def at_equal_risk(view: View, axes: Axes) -> None:
    band = band_of([point.per_1000 for point in view.trend])
    low, high = min(np.nanmin(band.low), 0), max(np.nanmax(band.high), 0)
    margin = 0.1 * (high - low)
    axes.set(ylim=(low - margin, high + margin), ylabel="More treated per 1,000")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: filters.signed(value)))
    _series(view, axes, band, canvas.PURPLE, "Difference, 95% band", np.zeros(1, dtype=bool))
    axes.axhline(0, color=canvas.GREY, linewidth=1.1)
    compared = view.contrasts.get("baseline" if view.is_monitored else "split")
    if compared and (whole := compared.difference.practice_per_1000):
        span = compared.later.span
        label = f"{filters.span(span)}: {filters.change(whole.value)}"
        axes.plot(
            [position(span.start), position(span.end)],
            [whole.value] * 2,
            color=canvas.INK,
            label=label,
        )


def position(day: date) -> int:
    return (day - EPOCH).days


def middle(span: Window) -> float:
    return position(span.start) + span.days / 2


def date_axis(axes: Axes, spans: Sequence[Window]) -> None:
    axes.set_xlim(position(min(spans).start), position(max(spans).end))
    locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    labels = ConciseDateFormatter(locator, show_offset=False)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=labels)
    # Within one year, no tick names it.
    if (year := min(spans).start.year) == max(spans).last_day.year:
        axes.set_xlabel(str(year))


def _limits(band: Band, fixed: Sequence[float]) -> tuple[float, float]:
    """One wild window must not flatten the rest."""
    values = band.value[np.isfinite(band.value)]
    usual = [*np.quantile(values, [0.1, 0.9])]
    for bound, share in ((band.low, 0.25), (band.high, 0.75)):
        usual += [np.quantile(finite, share)] if len(finite := bound[np.isfinite(bound)]) else []
    low, high = min([*usual, *fixed]), max([*usual, *fixed])
    margin = 0.2 * ((high - low) or abs(high) or 1.0)
    return low - margin, high + margin


def _series(
    view: View, axes: Axes, band: Band, colour: str, label: str, unreached: np.ndarray
) -> None:
    spans = [point.span for point in view.trend]
    date_axis(axes, [*spans, *view.faults])

    low, high = axes.get_ylim()
    edges = np.array([[position(span.start), position(span.end)] for span in spans])
    middles, bounds = edges.mean(axis=1), np.clip([band.low, band.high], low, high)
    # Each window has a block of its own, so that one without a value is a gap.
    lows, highs = [np.column_stack([b, b, np.full(len(b), np.nan)]).ravel() for b in bounds]
    axes.fill_between(
        edges[:, [0, 1, 1]].ravel(), lows, highs, color=colour, alpha=0.2, linewidth=0
    )
    gaps = [*(span.start for span in view.faults), *(change.day for change in view.version_changes)]
    breaks = np.searchsorted(middles, [*map(position, gaps)]).astype(int)
    line = (np.insert(values, breaks, np.nan) for values in (middles, band.value))
    axes.plot(*line, "o-", color=colour, linewidth=1, markersize=3, label=label)
    if (above := unreached | (band.value > high)).any():
        heights = np.full(above.sum(), high - 0.02 * (high - low))
        name = "Not reached, or off this axis"
        axes.plot(middles[above], heights, "^", color=colour, markersize=4, label=name)

    if view.baseline:
        _shade(axes, [view.baseline.span], 1, facecolor=canvas.PALE, label="Baseline", zorder=0)
    if view.split:
        axes.axvline(position(view.split), color=canvas.GREY, linestyle=":", label="Split")
    for change in view.version_changes:
        axes.axvline(
            position(change.day), color=canvas.INK, linestyle="-.", linewidth=1, label="New version"
        )
    _shade(axes, view.alarmed, 0.035, facecolor=canvas.INK, label="Change detected")
    _shade(axes, list(view.faults), 1, facecolor="none", hatch="////", label="Data fault")


def _shade(axes: Axes, windows: Sequence[Window], height: float, **style: Any) -> None:
    if windows:
        bars = [(position(window.start), window.days) for window in windows]
        place = axes.get_xaxis_transform()
        axes.broken_barh(bars, (0, height), transform=place, ec=canvas.GREY, lw=0, **style)
