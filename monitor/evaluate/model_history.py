"""Everything counted so far for one model."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from monitor.config.model import Model
from monitor.counts import WindowCounts
from monitor.windows import Window

# Outcomes that come later than this are a backlog being loaded, not the feed's usual delay.
MAX_OUTCOME_DELAY = timedelta(days=180)
# A delay shows once a window has been seen to fill, or a monthly load to arrive.
MONTH_DAYS, SPARE_DAYS = 31, 4


@dataclass(frozen=True, eq=False)
class ModelHistory:
    model: Model
    closed: Sequence[WindowCounts]  # consecutive, from the baseline's start; some may be empty
    now: datetime
    horizon: date | None = None
    # The windows after `closed` whose early look has matured: only `n` and `early` are final.
    early: Sequence[WindowCounts] = ()
    # Windows that end by this day have had their outcome follow-up; None if none has.
    outcomes_through: date | None = None
    # Later baselines, oldest first. Each judges the windows after its end.
    accepted: Sequence[Window] = ()
    # Windows whose newest counts are not here, since they wait to be seen again.
    held_back: Sequence[Window] = ()
    watched_for: timedelta = timedelta.max  # since the source was first counted

    @property
    def baselines(self) -> list[Window]:
        return [self.model.baseline.span, *self.accepted]

    def may_lack_outcomes(self, window: Window) -> bool:
        """Whether some may still be on their way, with a delay that has had no time to show."""
        if self.watched_for.days >= max(window.days, MONTH_DAYS) + SPARE_DAYS:
            return False
        wait = (self.model.outcome_follow_up or timedelta(0)) + MAX_OUTCOME_DELAY
        return window.end + wait > self.now.date()

    def within(self, span: Window) -> list[WindowCounts]:
        return [counts for counts in self.closed if span.holds(counts.window)]

    def has_closed(self, baseline: Window) -> bool:
        """Whether the last window that fits in the baseline has closed."""
        if not self.closed:
            return False
        return self.model.window.edge_after(self.closed[-1].window.end) > baseline.end
