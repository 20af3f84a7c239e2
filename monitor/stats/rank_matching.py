"""One version's scores on another's scale: its 90th percentile stands for the other's."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.stats.aggregates import Panels
from monitor.stats.tally import MEASURES, Floats, Ints, Moves, Tally

# Where many patients share a score, ranks cannot be told apart. This is the largest gap allowed
# between the matched scores' distribution function and the new version's.
MAX_MISMATCH = 0.04


def largest_gap(one: Tally, other: Tally) -> float:
    """Between their distribution functions."""
    edges = np.union1d(one.low, other.low)
    first, second = (
        np.cumsum([0, *side.n])[np.searchsorted(side.low, edges, side="right")] / side.total
        for side in (one, other)
    )
    return float(np.abs(first - second).max())


@dataclass(frozen=True, eq=False)
class RankMatch:
    """From the patients just before a change of version, and those just after it."""

    old: Tally
    new: Tally
    bins: Tally  # every bin of the new version, for matched counts to land in

    @cached_property
    def _knots(self) -> tuple[Floats, Floats]:
        """Few, so that the map is smooth, and reaching further into the tails as patients grow."""
        n = min(self.old.total, self.new.total)
        reach = np.log(max(n / 5, 2))
        ranks = 1 / (1 + np.exp(-np.linspace(-reach, reach, 15)))
        old, new = (
            np.interp(ranks, (np.cumsum(side.n) - side.n / 2) / side.total, side.score)
            for side in (self.old, self.new)
        )
        # The ends follow the most extreme scores, so that the tails keep their spread.
        return np.r_[self.old.score[0], old, self.old.score[-1]], np.r_[
            self.new.score[0], new, self.new.score[-1]
        ]

    def scores(self, old: Floats) -> Floats:
        before, after = self._knots
        if min(before[0], after[0]) > 0:  # risks are skewed, and nearer to straight on a log scale
            logs = np.log(np.maximum(old, before[0]))
            matched = np.interp(logs, np.log(before), np.log(after))
            return np.asarray(np.exp(matched))
        return np.asarray(np.interp(old, before, after))

    @property
    def is_close(self) -> bool:
        gap = largest_gap(self.tally(replace(self.old, moves=None)), self.new)
        return bool(gap <= MAX_MISMATCH + 1 / np.sqrt(min(self.old.total, self.new.total)))

    def _nearest(self, scores: Floats) -> Ints:
        middles = (self.bins.low + self.bins.high) / 2
        return np.searchsorted((middles[:-1] + middles[1:]) / 2, scores)

    def tally(self, old: Tally) -> Tally:
        # By a bin's middle and not its mean score, so that the levels still add up to everyone.
        score = self.scores((old.low + old.high) / 2)
        at = self._nearest(score)
        measures = dict(zip(MEASURES, old.measures.T, strict=True))
        measures |= {"score_sum": old.n * score, "treated_score_sum": old.treated * score}
        matched = Tally.of(self.bins.low[at], self.bins.high[at], **measures)
        return replace(matched, moves=old.moves and self._moves(old.moves))

    def _moves(self, old: Moves) -> Moves:
        rose = np.isfinite(old.previous_low)
        previous, score = np.nan_to_num(self.scores(old.previous)), self.scores(old.score)
        # Beyond the matched range all scores meet, and a move must still be a rise.
        previous = np.minimum(previous, score - 1e-6 * np.abs(score)) * rose
        # Each record that a move rose from is the end of another, which gives its bin's middle.
        middle = (old.low + old.high) / 2
        earlier = middle[np.minimum(np.searchsorted(old.low, old.previous_low), len(middle) - 1)]
        before, at = (self._nearest(self.scores(one)) for one in (earlier, middle))
        keys = (
            np.where(rose, self.bins.low[before], -np.inf),
            self.bins.low[at],
            self.bins.high[at],
        )
        sums = (n * x for n in (old.n, old.treated) for x in (1, previous, score))
        return Moves.of(np.column_stack([*keys, *sums]))

    def panels(self, old: Panels) -> Panels:
        return replace(old, score_sum=old.n * self.scores(old.score_sum / old.n))
