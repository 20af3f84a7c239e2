"""The score against outcomes: ROC, the probability threshold plot, calibration and net benefit."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from monitor.report import filters
from monitor.report.plots import canvas
from monitor.report.plots.fitted_curve import limits
from monitor.stats.confusion import USUAL_MEASURES, Band
from monitor.stats.scale import Scale
from monitor.stats.threshold import Status
from monitor.views import Bools
from monitor.views.candidates import learned_marks
from monitor.views.model import View
from monitor.views.performance import Performance
from monitor.views.performance.facets import Facet

MEASURE_STYLES = {
    "sensitivity": ("Sensitivity", canvas.GREEN, "-"),
    "specificity": ("Specificity", canvas.PURPLE, (0, (5, 1.5))),
    "ppv": ("PPV", canvas.ORANGE, (0, (4, 1, 1, 1))),
    "npv": ("NPV", canvas.SKY, (0, (1, 1))),
    "f1": ("F1", "#6b4c1e", (0, (2, 2))),
    "accuracy": ("Accuracy", canvas.GREY, "-"),
    "queue_rate": ("Queue rate", "#332288", (0, (4, 1, 1, 1, 1, 1))),
}
MAX_JOINED_SHARE = 0.12
BASIS_NAMES = {"as_treated": "As treated", "without_treatment": "Without treatment"}
SECOND: dict[str, Any] = {"color": canvas.GREY, "linewidth": 1.1, "zorder": 1.9}  # basis
MARKERS = {"operating_point": "D", "guideline": "o", "majority": "s", "rate": "^"}


def _bases(performance: Performance) -> list[Performance]:
    """Those that have a curve, the leading one first."""
    found = [own for own in (performance, performance.without_treatment) if own and own.has_curve]
    return sorted(found, key=lambda own: own is not performance.leading)


def roc(view: View, performance: Performance, axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color=canvas.PALE, linewidth=1.5)
    for own, style in zip(_bases(performance), ({"color": canvas.INK}, SECOND), strict=False):
        sensitivity, specificity = map(own.confusion.measure, ("sensitivity", "specificity"))
        area = f", AUC {filters.three_digits(own.auc.value)}" if own.auc else ""
        label = BASIS_NAMES[own.basis] + area
        curve = np.array([1 - specificity.value, sensitivity.value])
        # A chord across merged bins lies under the true curve, so it is only dotted.
        axes.plot(*curve, ":", color=style["color"], linewidth=1)
        solid = np.insert(curve, np.flatnonzero(_gaps(view, own)) + 1, np.nan, axis=1)
        axes.plot(*solid, label=label, **style)
    for mark in reversed(view.marks):
        if not (at := _bases(performance)[0].at(mark.edge)):
            continue
        point = [1 - at["specificity"].value, at["sensitivity"].value]
        colour, is_guideline = canvas.MARK_STYLES[mark.role]["color"], mark.role == "guideline"
        look = {"color": colour, "mfc": "white" if is_guideline else colour, "ms": 7.5}
        label = canvas.mark_label(mark, view.scale)
        axes.plot(*point, MARKERS[mark.role], label=label, clip_on=False, **look)
        if is_guideline:
            text = filters.cutoff(mark.score, view.scale)
            axes.annotate(
                text, (point[0], point[1]), (7, -10), textcoords="offset points", fontsize=8.5
            )
    axes.set(xlim=(0, 1), xlabel=f"1 {filters.MINUS} specificity")
    axes.xaxis.set_major_formatter(canvas.score_ticks(Scale.PROBABILITY))
    canvas.share_axis(axes, "Sensitivity")


def threshold_plot(view: View, facet: Facet, axes: Axes) -> None:
    table, fit = facet.performance.confusion, facet.fit
    canvas.score_axis(axes, view.scale, _shared_limits(view))
    axes.set_xlabel(f"Cut-off: {axes.get_xlabel().lower()}")
    gaps = _gaps(view, facet.performance)
    for name in dict.fromkeys([*USUAL_MEASURES, *view.options.measures]):
        label, colour, dashes = MEASURE_STYLES[name]
        # The last cut-off is the highest score of all, far beyond the last one counted.
        band = Band(*(values[:-1] for values in facet.performance.along(name)))
        canvas.joined(axes, table.cutoff[:-1], band, gaps, colour, label=label, linestyle=dashes)
    marks = [*canvas.in_role(view, "operating_point"), *learned_marks(fit).values()]
    canvas.rule_marks(axes, marks, view.scale)
    canvas.share_axis(axes, "Value at the cut-off")


def _gaps(view: View, performance: Performance) -> Bools:
    """The merged bins that hold so many patients that a straight line across them would mislead."""
    bins = performance.bins()
    # A bin of one whole point has no cut-off inside it.
    is_merged = view.scale.is_risk | ((bins.high - bins.low)[:-1] > np.diff(bins.low) / 2)
    return is_merged & (bins.outcome_known[:-1] > MAX_JOINED_SHARE * bins.outcome_known.sum())


def _shared_limits(view: View) -> tuple[float, float]:
    """As far as any facet's lines go, or its threshold if that lies among the scores."""
    panels = view.panels.values()
    seen = [p.fit.majority.value for p in panels if p.fit.majority.status is Status.OK]
    ends = [*seen, view.operating_point, *(p.performance.confusion.cutoff[-2] for p in panels)]
    low, high = limits(view, seen)
    return low, min(high, low + 1.08 * (max(end for end in ends if end is not None) - low))


def calibration(view: View, performance: Performance, axes: Axes) -> None:
    first, *others = _bases(performance)
    bins = first.bins(10)
    observed = first.observed(bins)
    errors = [observed.value - observed.low, observed.high - observed.value]
    label = f"{BASIS_NAMES[first.basis]}, with 95% interval"
    axes.errorbar(
        bins.score, observed.value, errors, fmt="o", color=canvas.BLUE, linewidth=1.2, label=label
    )
    for other in others:
        own, label = other.bins(10), BASIS_NAMES[other.basis]
        axes.plot(own.score, other.observed(own).value, "s", mfc="none", label=label, **SECOND)
    top = min(1.1 * float(np.nanmax(observed.high)), 1.0)
    if view.scale.is_risk:
        right = min(1.1 * float(bins.score.max()), 1.0)
        top = max(top, right)
        axes.plot([0, 1], [0, 1], "--", color=canvas.GREY, linewidth=1.1, label="As predicted")
        canvas.score_axis(axes, view.scale, (0, right))
    else:
        canvas.score_axis(axes, view.scale, limits(view, []))
    canvas.share_axis(axes, "Patients with the outcome", top)


def decision_curve(view: View, performance: Performance, axes: Axes) -> None:
    performance, *others = [own for own in _bases(performance) if own.risks is not None]
    table, risks = performance.confusion, performance.risks
    assert risks is not None
    by_score, everyone = (100 * benefit[:-1] for benefit in table.net_benefit(risks))
    line, gaps = Band(by_score, by_score, by_score), _gaps(view, performance)
    canvas.joined(axes, risks[:-1], line, gaps, canvas.GREEN, label="Treat the flagged")
    axes.plot(risks[:-1], everyone, color=canvas.PURPLE, linestyle="--", label="Treat everyone")
    axes.axhline(0, color=canvas.GREY, linewidth=1.1, label="Treat nobody")
    for other in others:
        assert other.risks is not None
        benefit = 100 * other.confusion.net_benefit(other.risks)[0][:-1]
        label = f"The flagged, {BASIS_NAMES[other.basis].lower()}"
        line, style = Band(benefit, benefit, benefit), {"linestyle": ":", "label": label}
        canvas.joined(axes, other.risks[:-1], line, _gaps(view, other), canvas.GREY, **style)
    canvas.score_axis(axes, Scale.PROBABILITY, (0, min(1.05 * float(risks[-2]), 1.0)))
    top = 110 * float((table.tp[0] + table.fn[0]) / table.n[0])
    axes.set(
        ylim=(np.clip(1.1 * np.nanmin(by_score), -top, -0.2 * top), top),
        ylabel="Net benefit per 100 patients",
    )
    axes.set_xlabel("Risk at which treatment is worth it")
    axes.set_title(BASIS_NAMES[performance.basis], loc="right", y=0.9, fontsize=9.5)
    for mark in view.marks:
        if mark.role != "guideline" and table.cutoff[0] <= mark.score <= table.cutoff[-2]:
            label = canvas.mark_label(mark, view.scale)
            risk = float(np.interp(mark.score, table.cutoff, risks))
            axes.axvline(risk, label=label, **canvas.MARK_STYLES[mark.role])
