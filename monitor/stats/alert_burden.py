"""How often a stream of scores alerts at a cut-off, and how long before treatment and outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from monitor.stats.scale import Scale
from monitor.stats.tally import Floats

TIME_BIN_WIDTH = 0.1  # in ln(1 + minutes)
# Alerts cannot be had from the tallies afterwards, so they are counted at these round scores too.
_CANDIDATES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 30, 40, 50, 60, 70, 80, 90)  # % or points


def with_candidates(cutoffs: Sequence[float], scale: Scale) -> list[float]:
    """The rising scores at which alerts are counted."""
    return sorted({*cutoffs, *(score / (100 if scale.is_risk else 1) for score in _CANDIDATES)})


class Counted(IntEnum):
    STAYS = 0  # that reach the cut-off; it has a row even if none does
    ALERTS = 1  # scores at or above it, after one below it or none
    TO_TREATMENT = 2  # stays by the time from their first alert to their first treatment
    TO_OUTCOME = 3


@dataclass(frozen=True, eq=False)
class AlertCounts:
    patient_days: float  # from each stay's first score to its last
    rows: Floats  # cut-off, what is counted, time bin, n


@dataclass(frozen=True)
class Waits:
    n: int
    quartiles: tuple[float, ...]  # in hours; none without patients


def counted_in_all(parts: Sequence[AlertCounts]) -> list[float]:
    """The cut-offs that every part has. One counted under earlier settings may lack some."""
    return sorted(set.intersection(*({*part.rows[:, 0].tolist()} for part in parts)))


def total(parts: Sequence[AlertCounts], cutoff: float, what: Counted) -> int:
    return int(_rows(parts, cutoff, what)[:, 3].sum())


def waits(parts: Sequence[AlertCounts], cutoff: float, what: Counted) -> Waits:
    rows = _rows(parts, cutoff, what)
    if not len(rows):
        return Waits(0, ())
    bins, n = rows[np.argsort(rows[:, 2]), 2:].T
    at = bins[np.searchsorted(np.cumsum(n), np.array([0.25, 0.5, 0.75]) * n.sum())]
    return Waits(int(n.sum()), tuple((np.expm1((at + 0.5) * TIME_BIN_WIDTH) / 60).tolist()))


def _rows(parts: Sequence[AlertCounts], cutoff: float, what: Counted) -> Floats:
    rows = np.concatenate([np.empty((0, 4)), *(part.rows for part in parts)])
    return np.asarray(rows[(rows[:, 0] == cutoff) & (rows[:, 1] == what)])
