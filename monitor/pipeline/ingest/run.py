"""Which windows a cycle counts, and what it makes of the counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from threading import Event
from typing import NamedTuple

from monitor import sources
from monitor.counts import SourceCounts
from monitor.errors import SourceError
from monitor.evaluate.model_history import MAX_OUTCOME_DELAY
from monitor.pipeline.fingerprint import changed_definitions
from monitor.pipeline.ingest.carry_over import earlier_windows, require_comparable
from monitor.pipeline.ingest.changes import SLIGHT, differs, has_gained_outcomes
from monitor.pipeline.ingest.confirmation import Update, Windows, compared
from monitor.pipeline.ingest.purge import purged_windows
from monitor.pipeline.ingest.stages import Calendar, complete_part
from monitor.pipeline.stored_model import StoredModel
from monitor.sources.request import Request
from monitor.store.results_history import Stage, StoredWindow
from monitor.windows import Window


@dataclass(frozen=True)
class Recount:
    """Someone has asked for these windows, so their new counts are used at once."""

    span: Window
    discard_purged: bool = False


@dataclass(frozen=True, eq=False)
class Ingested:
    counted: SourceCounts
    horizon: date | None
    update: Update
    notices: Sequence[str]
    was_rechecked: bool  # or that was tried: one that times out must not do so in every cycle
    outcome_delay: timedelta


class _Count(NamedTuple):
    counted: SourceCounts
    horizon: date | None
    seen: Windows  # each as far as it is complete
    purged: set[Window]


def ingest(
    stored: StoredModel, now: datetime, cancelled: Event, recount: Recount | None = None
) -> Ingested:
    model, series = stored.model, stored.series_before
    redefined = changed_definitions(series[-1].config, model) if series else []
    earlier = earlier_windows(model, series) if series else stored.windows
    delay = timedelta(days=0 if redefined else stored.state.outcome_delay_days)
    calendar = Calendar(model, now, delay)
    windows = calendar.windows()
    asked_for = {window for window in windows if recount and recount.span.overlaps(window)}
    levels = list({level: None for one in earlier.values() for level in one.counts.tallies})

    def count(since: int) -> _Count:
        key = stored.state.pseudonym_key
        before = earlier.get(windows[since - 1]) if since else None
        version = before.counts.version if before else None
        request = Request(
            model, windows[since:], now, None, key, levels, cancelled, version_before=version
        )
        counted = sources.count(request) if windows else SourceCounts([])
        horizon = model.data_through or counted.horizon
        seen = _staged(counted, calendar, horizon)
        return _Count(counted, horizon, seen, purged_windows(earlier, counted))

    first = 0 if series else _first_due(stored, calendar, asked_for)
    (counted, horizon, seen, purged), was_rechecked = _counted(count, first, stored, now)
    # A table that is partly loaded ends earlier than it did.
    known = stored.state.horizon and min(stored.state.horizon, calendar.today + timedelta(days=1))
    ends_early = known and (horizon is None or horizon < known)
    if recount and recount.discard_purged:
        purged = {window for window in purged if not recount.span.overlaps(window)}
    if redefined:
        require_comparable(model, redefined, earlier, seen, purged)
        earlier = {window: earlier[window] for window in purged}
    earlier = {window: earlier[window] for window in windows if window in earlier}
    kept = {window for window in purged & earlier.keys() if earlier[window].stage > Stage.EARLY}
    seen = _beside(earlier, seen, kept)

    closed = [window for window, one in earlier.items() if one.stage > Stage.EARLY]
    is_backfill = bool(redefined) or not closed
    trusted = {w for w in seen if is_backfill or (w < closed[-1] and w not in earlier)} | asked_for
    update = compared(seen, earlier, {} if series else stored.unconfirmed, trusted)
    if is_backfill:
        # Counting it all again tomorrow would double its cost. A bad load shows in the newest
        # windows, which then bring the rest with them.
        update = replace(update, unconfirmed={})
    if series:
        update = replace(update, confirmed={**earlier, **update.confirmed})

    notices = [*counted.notices, *_purge_notices(kept, asked_for, earlier, bool(series))]
    if (longer := _outcome_delay(stored, earlier, update.changed, calendar, horizon)) > delay:
        calendar = replace(calendar, outcome_delay=longer)
        update = _awaiting_outcomes(update, earlier, calendar, horizon)
        notices.append(
            f"Outcomes arrive up to {longer.days} days after `outcome_follow_up` has passed, so "
            "windows now wait that much longer before their outcomes are used."
        )
    if ends_early and not (model.data_through or redefined):
        update, horizon = update.holding_back(), known
    return Ingested(counted, horizon, update, notices, was_rechecked, calendar.outcome_delay)


def _first_due(stored: StoredModel, calendar: Calendar, asked_for: set[Window]) -> int:
    """One query counts from this window to the present."""
    model, windows = stored.model, calendar.windows()
    closed = stored.closed
    settled = {
        one.counts.window: one.stage for one in closed[: max(len(closed) - model.recount, 0)]
    }
    at_most = model.data_through or calendar.today

    def is_due(window: Window) -> bool:
        if window not in settled or window in asked_for or window in stored.unconfirmed:
            return True
        return settled[window] < (calendar.stage(window, at_most) or Stage.EARLY)

    return next((n for n, window in enumerate(windows) if is_due(window)), max(len(windows) - 1, 0))


def _counted(
    count: Callable[[int], _Count], first: int, stored: StoredModel, now: datetime
) -> tuple[_Count, bool]:
    """The counts, and whether the older windows have had their periodic check."""
    every, last = stored.model.recheck_every, stored.state.rechecked_at
    if not first:
        return count(0), True
    if every and not (last and last <= now < last + every):
        try:
            return count(0), True
        except SourceError as error:
            # Trouble with old rows must not stop the watch on new ones.
            recent = count(first)
            notices = [
                *recent.counted.notices,
                f"Older windows could not be checked for changes. {error}",
            ]
            return recent._replace(counted=replace(recent.counted, notices=notices)), True
    recent, known = count(first), stored.windows
    oldest = [w for w in recent.seen if w in known and known[w].counts.tally().total][:1]
    # A change may reach further back, and only older windows can tell a purge from a deletion.
    if recent.purged or any(differs(known[w], recent.seen[w], SLIGHT) for w in oldest):
        return count(0), True
    return recent, False


def _staged(counted: SourceCounts, calendar: Calendar, horizon: date | None) -> Windows:
    return {
        counts.window: complete_part(counts, stage, calendar.model)
        for counts in counted.windows
        if (stage := calendar.stage(counts.window, horizon))
    }


def _beside(earlier: Windows, seen: Windows, purged: set[Window]) -> Windows:
    """A window never goes back a stage, and a purged one keeps its stored count."""
    found = {}
    for window, new in seen.items():
        was = earlier.get(window)
        if was and window in purged:
            found[window] = replace(was, stage=max(was.stage, new.stage))
        elif not was or new.stage >= was.stage:
            found[window] = new
    return found


def _purge_notices(
    purged: set[Window], asked_for: set[Window], earlier: Windows, is_new_series: bool
) -> list[str]:
    """A purge is routine, so it is mentioned only where it limits what someone has asked for."""
    told = [w for w in purged if (is_new_series or w in asked_for) and earlier[w].counts.days]
    if not told:
        return []
    return [
        f"The source no longer has all its rows from {min(told).start} to {max(told).last_day}, so "
        "the stored counts were kept. "
        + (
            "The new settings apply to later windows."
            if is_new_series
            else "If those rows were deleted as wrong, use `recount --discard-purged`."
        )
    ]


def _outcome_delay(
    stored: StoredModel,
    earlier: Windows,
    changed: Windows,
    calendar: Calendar,
    horizon: date | None,
) -> timedelta:
    """How long after its outcome follow-up the oldest window has gained outcomes."""
    follow_up = calendar.model.outcome_follow_up
    ends = [
        window.end
        for window, new in changed.items()
        if (was := earlier.get(window)) and was.stage is Stage.MATURE and not was.carried
        if has_gained_outcomes(stored.first_matured.get(window, was), was, new)
    ]
    if not ends or follow_up is None or horizon is None:
        return timedelta(0)
    delay = timedelta(
        days=(
            min(calendar.today, horizon) - min(ends) - follow_up - calendar.model.stay_length
        ).days
    )
    return delay if delay <= MAX_OUTCOME_DELAY else timedelta(0)


def _awaiting_outcomes(
    update: Update, earlier: Windows, calendar: Calendar, horizon: date | None
) -> Update:
    """Windows younger than the delay lack outcomes that are still on their way."""
    young: dict[Window, StoredWindow] = {
        window: complete_part(one.counts, Stage.CLOSED, calendar.model)
        for window, one in {**earlier, **update.changed}.items()
        if one.stage is Stage.MATURE and calendar.stage(window, horizon) is Stage.CLOSED
    }
    provisional = {w: young.pop(w, one) for w, one in update.provisional.items()}
    return replace(update, confirmed={**update.confirmed, **young}, provisional=provisional)
