"""A sequential test for a jump at a cut-off that fades.

The jump is estimated by local linear regression under one fixed kernel. Its sums add over any
run of periods, and whatever bias the curve's bend gives it cancels between two runs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import ndtri

from monitor.stats.discontinuity import MIN_PATIENTS, Axis
from monitor.stats.sequential import level_per_look, spans_for
from monitor.stats.tally import Floats, Tally

FADED, RECOVERED = 2 / 3, 5 / 6  # of the earlier jump
CLEAR_ERRORS = 3.0
# Even a steady alert is followed more in some months than in others: by this share of its jump,
# unless the periods so far show more.
MIN_VARIATION = 0.15


@dataclass(frozen=True)
class Fade:
    """Periods go by their number."""

    earlier: range
    start: int
    raised: int


class _Jumps:
    """The jump in any run of periods."""

    def __init__(self, periods: Sequence[Tally], axis: Axis, bandwidth: float) -> None:
        def sums(bins: Tally) -> Floats:
            x = axis(bins.score) / bandwidth
            kernel = np.maximum(1 - np.abs(x), 0)
            weights = (
                bins.n * kernel,
                bins.treated * kernel,
                bins.n * kernel**2,
                bins.n * (kernel > 0),
            )
            return np.asarray(np.array(weights) @ np.vander(x, 3, increasing=True))

        flags = (period.flagged(axis.cutoff) for period in periods)
        each = np.array(
            [[sums(p.where(~f)), sums(p.where(f))] for p, f in zip(periods, flags, strict=True)]
        )
        self._running = np.cumsum([np.zeros_like(each[0]), *each], axis=0)

    def between(self, start: np.ndarray | int, stop: np.ndarray | int) -> tuple[Floats, Floats]:
        """The jumps and their variances; NaN where a side is too thin."""
        # By run, side and power of the distance.
        n, treated, squared, near = np.moveaxis(self._running[stop] - self._running[start], -2, 0)
        determinant = n[..., 0] * n[..., 2] - n[..., 1] ** 2
        usable = (near[..., 0] >= MIN_PATIENTS / 2) & (determinant > 1e-6 * n[..., 0] ** 2)
        a, b = np.array([n[..., 2], -n[..., 1]]) / np.where(usable, determinant, np.nan)
        share = a * treated[..., 0] + b * treated[..., 1]
        # Few events look more certain than they are, so the share is drawn towards a half.
        mean = (treated[..., 0] + 2) / (n[..., 0] + 4)
        spread = np.maximum(mean * (1 - mean), share * (1 - share))
        variance = spread * (
            a**2 * squared[..., 0] + 2 * a * b * squared[..., 1] + b**2 * squared[..., 2]
        )
        return share[..., 1] - share[..., 0], variance.sum(axis=-1)


def fading(
    periods: Sequence[Tally],
    axis: Axis,
    bandwidth: float,
    per_year: int,
    budget: float,
    confirm: Callable[[Fade], bool],
) -> Fade | None:
    """The fade that is active after the last period. Each period is judged on those up to it.

    `budget` is the probability of a false one in three years. One is raised only if confirmed.
    """
    jumps, spans = _Jumps(periods, axis, bandwidth), spans_for(per_year)
    critical = -ndtri(level_per_look(budget, per_year) / 2)
    numbers = np.arange(len(periods))
    alone, variances = jumps.between(numbers, numbers + 1)
    beyond_chance = (np.diff(alone) ** 2 - variances[1:] - variances[:-1]) / 2

    def errors_apart(earlier: Sequence[np.ndarray], later: Sequence[np.ndarray]) -> Floats:
        """By how many standard errors the jump has fallen from one run of periods to another."""
        (was, variance), (now, own) = jumps.between(*earlier), jumps.between(*later)
        # The largest change from one period to the next may be the fade itself.
        seen = np.sort(beyond_chance[: int(np.max(later[1])) - 1])
        seen = seen[np.isfinite(seen)][:-1]
        between = np.maximum(seen.mean() if len(seen) else 0, (MIN_VARIATION * was) ** 2)
        lengths = earlier[1] - earlier[0], later[1] - later[0]
        error = np.sqrt(variance + own + between * sum(1 / n for n in lengths))
        return np.asarray((was - now) / error)

    active, first = None, 1
    for stop in range(2, len(periods) + 1):
        starts = stop - spans[stop - spans >= (active.raised + 1 if active else first)]
        if not len(starts):
            continue
        stops = np.full_like(starts, stop)
        if active:
            was, _ = jumps.between(active.earlier.start, active.earlier.stop)
            faded = np.full_like(starts, active.start), starts
            is_back = jumps.between(starts, stop)[0] > RECOVERED * was
            is_back &= errors_apart(faded, (starts, stops)) < -CLEAR_ERRORS
            if is_back.any():
                active, first = None, int(starts[is_back.argmax()]) + 1
            continue
        # Against the first year, and against the year before: an alert may be slow to catch on.
        earlier = (
            np.concatenate([0 * starts, np.maximum(starts - per_year, 0)]),
            np.concatenate([np.minimum(starts, per_year), starts]),
        )
        later = np.tile(starts, 2), np.tile(stops, 2)
        (was, variance), (now, _) = jumps.between(*earlier), jumps.between(*later)
        errors = errors_apart(earlier, later)
        found = (errors > critical) & (now < FADED * was) & (was > CLEAR_ERRORS * np.sqrt(variance))
        if found.any():
            best = np.where(found, errors, 0).argmax()
            fade = Fade(range(earlier[0][best], earlier[1][best]), int(later[0][best]), stop - 1)
            active = fade if confirm(fade) else None
    return active
