"""A count is final only once a later cycle has seen the same. A doubtful one waits for that."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from monitor.pipeline.ingest.changes import SHARP, differs, has_unusual_volume, is_restatement
from monitor.store.codec import alike
from monitor.store.results_history import Stage, StoredWindow
from monitor.store.unconfirmed import Unconfirmed
from monitor.windows import Window

type Windows = Mapping[Window, StoredWindow]


@dataclass(frozen=True, eq=False)
class Update:
    """What one count of the source changes in the store."""

    confirmed: Windows  # seen before, or asked for
    provisional: Windows  # seen for the first time, and used all the same
    unconfirmed: Unconfirmed  # what the next cycle must count again

    @property
    def changed(self) -> Windows:
        return {**self.confirmed, **self.provisional}

    @property
    def held_back(self) -> list[Window]:
        return sorted(window for window, held in self.unconfirmed.items() if held)

    @property
    def notices(self) -> list[str]:
        if not (held := self.held_back):
            return []
        return [
            f"New counts between {held[0].start} and {held[-1].last_day} are held back until the "
            "next cycle sees them too: they differ sharply from earlier ones, or would raise or "
            "end an alert. `recount` uses them at once."
        ]

    def holding_back(self) -> Self:
        """Without the provisional counts, which wait to be seen again."""
        return replace(self, provisional={}, unconfirmed={**self.unconfirmed, **self.provisional})


def compared(
    seen: Windows, stored: Windows, waiting: Unconfirmed, trusted: Collection[Window]
) -> Update:
    """`seen` is in order. A `trusted` window needs no second count before it is used."""
    confirmed, provisional = {}, {}
    waiting_to_close = has_gap = False
    for window, new in seen.items():
        earlier, held = stored.get(window), waiting.get(window)
        if earlier and _is_unchanged(earlier, new):
            continue
        new = replace(new, restated=bool(earlier and is_restatement(earlier, new)))
        is_new = not (earlier and _is_closed(earlier) >= _is_closed(new))
        is_seen_again = bool(held and _is_closed(held) == _is_closed(new)) and not (
            held and differs(held, new, SHARP)
        )
        # Windows are consecutive, and so are the closed ones, so none can pass one that may have
        # to wait. An early count need not wait for a close, or one in each cycle would starve it.
        is_blocked = is_new and (waiting_to_close if _is_closed(new) else has_gap)
        if (window in trusted or is_seen_again) and not is_blocked:
            confirmed[window] = new
        else:
            provisional[window] = new
            waiting_to_close |= is_new
            has_gap |= earlier is None

    unseen = {window: held for window, held in waiting.items() if window not in seen}
    update = Update(confirmed, provisional, unseen | dict.fromkeys([*confirmed, *provisional]))
    # One doubtful window puts the whole load in doubt.
    return update.holding_back() if _is_doubtful(update, stored) else update


def _is_closed(one: StoredWindow) -> bool:
    return one.stage is not Stage.EARLY


def _is_unchanged(earlier: StoredWindow, new: StoredWindow) -> bool:
    is_same_kind = (earlier.stage, earlier.carried) == (new.stage, new.carried)
    return is_same_kind and alike(earlier.counts, new.counts)


def _is_doubtful(update: Update, stored: Windows) -> bool:
    windows = sorted({**stored, **update.changed}.items())
    return any(
        differs(stored[window], new, SHARP)
        for window, new in update.provisional.items()
        if window in stored and _is_closed(stored[window])
    ) or any(
        has_unusual_volume(new.counts, previous.counts)
        for (_, previous), (window, new) in pairwise(windows)
        if window in update.provisional and window not in stored
    )
