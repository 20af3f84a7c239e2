"""What all figures share: size, colours, axes and legend."""

from collections.abc import Callable, Iterable
from io import BytesIO
from threading import Lock
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from monitor.report import filters
from monitor.stats.confusion import Band
from monitor.stats.scale import Scale
from monitor.views import Bools, Floats
from monitor.views.candidates import Mark
from monitor.views.model import View

# Okabe and Ito's colours, which stay apart under colour blindness. Dashes and shapes differ too.
BLUE, VERMILLION, GREEN, PURPLE = "#0072b2", "#d55e00", "#009e73", "#b5559a"
ORANGE, SKY = "#e69f00", "#56b4e9"
INK, GREY, PALE = "#1c2430", "#77808c", "#e6e9ed"

SIZE = (5.0, 3.75)  # inches; small, so that the lettering is still legible on a phone
PNG_DPI = 180
LEGEND_WIDTH = 60  # characters in two columns
STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9.5,
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": PALE,
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "ytick.left": False,
    "lines.linewidth": 1.8,
    "svg.fonttype": "none",
    "svg.hashsalt": "threshold-monitor",
}
MARK_STYLES: dict[str, dict[str, Any]] = {
    "operating_point": {"color": INK, "linestyle": "--", "linewidth": 1.3},
    "guideline": {"color": GREY, "linestyle": ":", "linewidth": 1.1},
    "majority": {"color": VERMILLION, "linewidth": 1.3},
    "rate": {"color": BLUE, "linestyle": "-.", "linewidth": 1.3},
}
MARK_NAMES = {
    "operating_point": "Operating point",
    "guideline": "Guideline cut-offs",
    "majority": "Majority vote",
    "rate": "Rate threshold",
}

Drawing = Callable[[Axes], None]

# Matplotlib's settings are global, and reports are drawn in several threads.
_SETTINGS = Lock()


class Picture(Figure):
    def _repr_png_(self) -> bytes:
        """Notebooks show it without pyplot."""
        buffer = BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def draw(drawing: Drawing) -> Figure:
    with _SETTINGS, style.context(["default", STYLE]):
        return _figure(drawing)


def image(drawing: Drawing, kind: str) -> bytes:
    buffer = BytesIO()
    metadata = {"Date": None, "Creator": None} if kind == "svg" else {"Software": None}
    with _SETTINGS, style.context(["default", STYLE]):
        _figure(drawing).savefig(buffer, format=kind, dpi=PNG_DPI, metadata=metadata)
    return buffer.getvalue()


def _figure(drawing: Drawing) -> Figure:
    figure = Picture(figsize=SIZE)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.yaxis.set_major_locator(ticks())
    drawing(axes)
    handles, labels = axes.get_legend_handles_labels()
    named = dict(zip(labels, handles, strict=True))
    halves = np.array_split([len(label) for label in named], 2)
    columns = 2 if sum(max(half, default=0) for half in halves) <= LEGEND_WIDTH else 1
    figure.legend(
        named.values(), named, loc="lower center", ncols=columns, frameon=False, fontsize=9,
        borderaxespad=0, labelspacing=0.3, columnspacing=1.2,
    )  # fmt: skip
    # Fixed margins: a layout engine would draw everything twice.
    bottom = 0.045 * -(-len(named) // columns) + (0.145 if axes.get_xlabel() else 0.09)
    axes.set_position((0.135, bottom, 0.82, 0.975 - bottom))
    axes.yaxis.set_label_coords(-0.125, 0.5)
    return figure


def ticks(most: int = 6) -> MaxNLocator:
    return MaxNLocator(most, steps=[1, 2, 5, 10])


def score_ticks(scale: Scale) -> FuncFormatter:
    return FuncFormatter(lambda value, _: filters.cutoff(round(value, 10), scale))


def score_axis(axes: Axes, scale: Scale, limits: tuple[float, float]) -> None:
    axes.set(xlim=limits, xlabel="Predicted risk" if scale.is_risk else "Score in points")
    axes.xaxis.set_major_locator(ticks(7))
    axes.xaxis.set_major_formatter(score_ticks(scale))


def share_axis(axes: Axes, label: str, top: float = 1.0) -> None:
    axes.set(ylim=(0, top * 1.02), ylabel=label)
    axes.yaxis.set_major_formatter(score_ticks(Scale.PROBABILITY))


def banded(axes: Axes, x: Floats, band: Band, colour: str, **line: Any) -> None:
    """NaN leaves a gap."""
    axes.fill_between(x, band.low, band.high, color=colour, alpha=0.17, linewidth=0)
    axes.plot(x, band.value, color=colour, **line)


def joined(axes: Axes, x: Floats, band: Band, gaps: Bools, colour: str, **line: Any) -> None:
    """Like `banded`, but nothing is drawn from a point to the next where `gaps` says so."""
    after = np.flatnonzero(gaps) + 1
    broken = [np.insert(values, after, np.nan) for values in (x, *band)]
    banded(axes, broken[0], Band(*broken[1:]), colour, **line)
    ends = np.union1d(after - 1, after)
    axes.vlines(x[ends], band.low[ends], band.high[ends], color=colour, linewidth=1)
    axes.plot(x[ends], band.value[ends], "o", color=colour, markersize=3.5)


def mark_label(mark: Mark, scale: Scale) -> str:
    if mark.role == "guideline":
        return MARK_NAMES[mark.role]
    show = filters.cutoff if mark.role == "operating_point" else filters.score
    caveat = " (extrapolated)" if mark.is_extrapolated else ""
    return f"{MARK_NAMES[mark.role]} {show(mark.score, scale)}{caveat}"


def rule_marks(axes: Axes, marks: Iterable[Mark], scale: Scale) -> None:
    """A vertical line at each score of interest that lies within the axis."""
    low, high = axes.get_xlim()
    for mark in marks:
        if low <= mark.score <= high:
            axes.axvline(mark.score, label=mark_label(mark, scale), **MARK_STYLES[mark.role])


def in_role(view: View, *roles: str) -> list[Mark]:
    return [mark for mark in view.marks if mark.role in roles]


def dot_sizes(n: Floats) -> Floats:
    return np.asarray(12 + 40 * np.sqrt(n / n.max()))
