"""Commands that count: `run` and `recount`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Annotated, Any

import typer

from monitor.cli.options import (
    DEFAULT_CONFIG,
    Actor,
    Comment,
    ConfigPath,
    ModelName,
    action,
    day_option,
    opened,
)
from monitor.cli.output.terminal import complain, note, say, working
from monitor.errors import MonitorError, StoreError, describe
lazy from monitor.cli.output import formats
lazy from monitor.cli.output.attrition import print_rejected
lazy from monitor.cli.output.status import print_summary
lazy from monitor.config.load import Config
lazy from monitor.config.model import Model
lazy from monitor.logs import log_failure
lazy from monitor.notify import notifiers_of
lazy from monitor.pipeline.cycle import AlreadyPast, Cycle, run_cycle
lazy from monitor.pipeline.delivery import deliver
lazy from monitor.pipeline.ingest.run import Recount
lazy from monitor.pipeline.outage import note_failure
lazy from monitor.report.text import first_screen
lazy from monitor.store import Store
lazy from monitor.store.locks import Busy
lazy from monitor.views.model import View
lazy from monitor.views.patients.attrition import attrition
lazy from monitor.windows import Window, midnight

app = typer.Typer()


@app.command()
def run(
    path: ConfigPath = DEFAULT_CONFIG,
    name: ModelName = None,
    as_of: Annotated[
        date | None, day_option(help="Replay the start of this past day. Replay days in order.")
    ] = None,
) -> None:
    """Run one cycle. The first backfills from the baseline's start."""
    with opened(path, create=True) as (config, store):

        def run_one(model: Model) -> None:
            now = midnight(as_of, model.timezone) if as_of else datetime.now(UTC)
            if now > datetime.now(UTC):
                raise MonitorError(f"--as-of {as_of} has not come yet. Give a day up to today.")
            _cycle(config, store, model, now, is_replay=as_of is not None)

        for_each(config.chosen(name), run_one)


@app.command()
def recount(
    path: ConfigPath = DEFAULT_CONFIG,
    name: ModelName = None,
    start: Annotated[date | None, day_option("--from", help="The first day.")] = None,
    end: Annotated[date | None, day_option("--until", help="The day after the last.")] = None,
    discard_purged: Annotated[
        bool,
        typer.Option("--discard-purged", help="Forget rows that the source has lost."),
    ] = False,
    comment: Comment = "",
    actor: Actor = None,
) -> None:
    """Count closed windows again, after late or corrected rows. Earlier counts are kept."""
    span = Window(start or date.min, end or date.max)
    if span.days <= 0:
        raise typer.BadParameter("--until must come after --from.")
    with opened(path) as (config, store):
        model = config.only(name)
        subject = f"from {start or 'the start'} until {end or 'now'}"
        subject += ", discarding purged rows" if discard_purged else ""
        done = action(model, "recount", subject, comment, actor)
        _cycle(config, store, model, done.at, recount=Recount(span, discard_purged), action=done)


def for_each(models: Sequence[Model], work: Callable[[Model], None]) -> None:
    """One model's failure never stops another; it shows in the exit code."""
    failed = False
    for model in models:
        try:
            work(model)
        except BrokenPipeError:  # as under `| head`; Typer ends quietly
            raise
        except Exception as error:
            failed = True
            cause = describe(error)
            complain(cause if cause.startswith("models.") else f"{model.name}: {cause}")
            if not isinstance(error, MonitorError):
                log_failure("command failed", error)
    if failed:
        raise typer.Exit(1)


def _cycle(config: Config, store: Store, model: Model, now: datetime, **more: Any) -> None:
    notifiers = notifiers_of(config)
    try:
        with working(f"Counting {model.name}"):
            cycle = run_cycle(model, store, now, notifiers=notifiers, **more)
    except AlreadyPast as error:
        note(str(error))
    except Exception as error:
        if not isinstance(error, Busy):
            with suppress(StoreError):  # the first error is the one to show
                note_failure(store, model, notifiers, now, describe(error))
        raise
    else:
        _print_cycle(model, cycle)
    finally:
        # Mail that an earlier cycle left waiting goes out even if the warehouse is down.
        deliveries = deliver(store, notifiers, model, datetime.now(UTC))
        for delivery in deliveries:
            (complain if delivery.error else say)(str(delivery))
    if any(delivery.error for delivery in deliveries):
        raise MonitorError("The results are stored, but some mail was not delivered.")


def _print_cycle(model: Model, cycle: Cycle) -> None:
    through = cycle.summary.closed_through
    say(
        f"{model.name}: {formats.plural(len(cycle.newly_closed), 'window')} closed"
        + (f", {len(cycle.restated):,} restated" if cycle.restated else "")
        + (f"; results cover {formats.days(model.baseline.start, through)}." if through else "."),
        "bold",
    )
    if cycle.ingested:
        print_rejected(attrition(model, cycle.ingested.counted))
    for notice in cycle.notices:
        note(notice)
    if through is None:
        horizon = cycle.findings.horizon
        say(
            f"The data is complete before {horizon}; a window closes once its follow-up has ended."
            if horizon
            else f"The source has no decisions since {model.baseline.start}. `check` shows more."
        )
    elif cycle.alerts:
        print_findings(View(cycle.findings))
    else:
        say("No alert is open.")
        print_summary(cycle.summary)


def print_findings(view: View) -> None:
    for paragraph in first_screen(view):
        say(paragraph)
