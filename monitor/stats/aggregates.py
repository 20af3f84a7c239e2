"""What is counted beside the tally: clinicians' panels, follow-up times and Table 1."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from monitor.stats.tally import Cells, Floats, Ints, Tally, sum_by

# In a stream, a treated stay also counts as untreated at its record high before the last. With
# the curve's slope known, that makes the likelihood an ordinary logistic one.
PASSED = -1


@dataclass(frozen=True, eq=False)
class Panels:
    """Counts by clinician, coarse score bin and treatment; one row for each."""

    clinician: Ints  # keyed pseudonyms
    bin: Ints  # rises with the score
    treated: Ints  # 0, 1 or PASSED
    n: Floats
    score_sum: Floats
    # None without outcomes, and in windows counted before these were.
    outcome_known: Floats | None = None
    outcomes: Floats | None = None

    @property
    def patients(self) -> Floats:
        return np.asarray(self.n * (self.treated != PASSED))

    @property
    def sums(self) -> list[Floats]:
        found = self.n, self.score_sum, self.outcome_known, self.outcomes
        return [column for column in found if column is not None]

    def cells(self) -> Cells:
        return Cells(self.score_sum / self.n, (self.treated == 1).astype(float), self.n)

    def split(self, tally: Tally, cutoffs: Sequence[float]) -> Panels:
        """With each coarse bin that holds a cut-off parted there, in the proportions of the same
        patients' tally. Counts become fractions."""
        if not (cutoffs and len(self.n)) or tally.moves:  # a stream's are counted so
            return self
        parts = []
        _, number = np.unique(self.bin, return_inverse=True)
        for arm, n, sums in (
            (0, tally.n - tally.treated, tally.score_sum - tally.treated_score_sum),
            (1, tally.treated, tally.treated_score_sum),
        ):
            if not (rows := np.flatnonzero(self.treated == arm)).size:
                continue
            # Both sets of bins rise with the score, so they are matched by running count.
            own = np.bincount(number[rows], self.n[rows])
            running = np.cumsum([0, *own]) * n.sum() / own.sum()
            places = [0, *(n[~tally.flagged(cutoff)].sum() for cutoff in cutoffs), n.sum()]
            start, end = running[number[rows]], running[number[rows] + 1]
            for stretch in pairwise(places):
                ends = np.clip([start, end], *stretch)
                size = ends[1] - ends[0]
                kept = size > 1e-9
                low, high = np.interp(ends, np.cumsum([0, *n]), np.cumsum([0, *sums]))
                share = (size / (end - start))[kept]
                means = self.score_sum[rows] / self.n[rows]
                score = np.where(share > 1 - 1e-9, means[kept], (high - low)[kept] / size[kept])
                parts.append((rows[kept], self.n[rows[kept]] * share, score))
        rows, n, score = map(np.concatenate, zip(*parts, strict=True))
        return Panels(self.clinician[rows], self.bin[rows], self.treated[rows], n, n * score)


def pool_panels(parts: Iterable[Panels]) -> Panels | None:
    panels = list(parts)
    if not panels:
        return None
    keys = [
        np.concatenate([getattr(part, key) for part in panels])
        for key in ("clinician", "bin", "treated")
    ]
    shared = min(len(part.sums) for part in panels)
    table = np.concatenate([np.column_stack(part.sums[:shared]) for part in panels])
    first, sums = sum_by(keys, table)
    return Panels(keys[0][first], keys[1][first], keys[2][first], *sums.T)


@dataclass(frozen=True, eq=False)
class Survival:
    """Counts by score bin and follow-up time bin, for Harrell's C. Only their order counts."""

    score_bin: Ints
    time_bin: Ints
    n: Floats
    events: Floats


def pool_survival(parts: Iterable[Survival]) -> Survival | None:
    tables = list(parts)
    if not tables:
        return None
    score_bin = np.concatenate([part.score_bin for part in tables])
    time_bin = np.concatenate([part.time_bin for part in tables])
    counts = np.concatenate([np.column_stack([part.n, part.events]) for part in tables])
    first, sums = sum_by([score_bin, time_bin], counts)
    return Survival(score_bin[first], time_bin[first], sums[:, 0], sums[:, 1])


@dataclass(frozen=True)
class Moments:
    """A numeric characteristic, over the rows that have it."""

    n: int
    total: float
    squares: float

    def __add__(self, other: Moments) -> Moments:
        return Moments(self.n + other.n, self.total + other.total, self.squares + other.squares)
