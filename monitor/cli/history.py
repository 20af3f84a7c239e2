"""Commands that read the store: `status`, `history`, `report` and `log`."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import (
    DEFAULT_CONFIG,
    ConfigPath,
    Format,
    FormatChoice,
    ModelName,
    ShowChoice,
    Split,
    opened,
)
from monitor.cli.output.terminal import grid, note, say, working
lazy from monitor.cli.options import Show
lazy from monitor.cli.output import formats
lazy from monitor.cli.output.results import print_results
lazy from monitor.cli.output.status import print_health, print_pack_mail
lazy from monitor.cli.run import for_each
lazy from monitor.config.load import load_config
lazy from monitor.config.model import Model
lazy from monitor.pipeline.history import NeverRun, stored_results
lazy from monitor.pipeline.outage import health_now
lazy from monitor.pipeline.packs.schedule import PACK
lazy from monitor.store import Store, failures, state
lazy from monitor.store import results_history as stored
lazy from monitor.store.engine import NoStoreYet
lazy from monitor.views.summary import Health

app = typer.Typer()

ResultNumber = Annotated[
    int | None, typer.Option("--result", min=1, help="As it stood at this result; see `log`.")
]


@app.command()
def status(path: ConfigPath = DEFAULT_CONFIG, name: ModelName = None) -> None:
    """Show each model's latest figures, alerts and health."""
    config = load_config(path)
    models, now = config.chosen(name), datetime.now(UTC)
    names = [*(model.name for model in models), PACK]
    try:
        with Store.open(config.store.get_secret_value(), create=False) as store:
            *healths, pack = store.health(names)
    except NoStoreYet:
        *healths, pack = map(Health, names)
    for model, health in zip(models, healths, strict=True):
        say(model.name, "bold")
        print_health(health_now(health, model, now))
    if config.pack and not name:
        print_pack_mail(pack)


@app.command()
def history(
    path: ConfigPath = DEFAULT_CONFIG,
    name: ModelName = None,
    form: FormatChoice = Format.TABLE,
    show: ShowChoice = None,
    split: Split = None,
    number: ResultNumber = None,
) -> None:
    """Print every closed window, each fitted alone."""
    with opened(path) as (config, store):
        found = []
        for model in [config.only(name)] if number else config.chosen(name):
            try:
                found.append(stored_results(store, model, datetime.now(UTC), number, split))
            except NeverRun as error:
                note(str(error))
    if not found:
        raise typer.Exit(1)
    print_results(found, form, show, [Show.COMPARISONS] if split else [])
    if show in (Show.COMPARISONS, Show.SUBGROUPS, Show.CLINICIANS) or (show and split):
        note("This table pools windows, so its counts and estimates are rounded.")


@app.command()
def report(
    path: ConfigPath = DEFAULT_CONFIG,
    name: ModelName = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The file to write; MODEL-report.html by default."),
    ] = None,
    split: Split = None,
    number: ResultNumber = None,
) -> None:
    """Write the full report to a file, from stored results."""
    with opened(path) as (config, store):
        models = [config.only(name)] if output or number else config.chosen(name)
        taken: set[str] = set()

        def write(model: Model) -> None:
            stem = re.sub(r"[^\w-]+", "-", model.name).strip("-")[:100]
            while stem.casefold() in taken:
                stem += "_"
            taken.add(stem.casefold())
            target = output or Path(f"{stem}-report.html")
            with working(f"Drawing {model.name}"):
                results = stored_results(store, model, datetime.now(UTC), number, split)
                results.report(target)
            for notice in results.notices:
                note(notice)
            say(str(target))

        for_each(models, write)


@app.command()
def log(path: ConfigPath = DEFAULT_CONFIG, name: ModelName = None) -> None:
    """List results, restatements, failures, alerts and what people did about them."""
    with opened(path) as (config, store), store.reading() as connection:
        for model in config.chosen(name):
            events = [
                (
                    r.made_at,
                    f"result {r.number}",
                    f"horizon {r.horizon}, version {r.version}, config {r.provenance().config}",
                )
                for r in reversed(stored.all_results(connection, model.name))
            ]
            events += [
                (
                    at,
                    "restated",
                    f"{formats.days(w.start, w.end)}; result {n - 1} has the earlier figures",
                )
                for w, n, at in stored.restatements(connection, model.name)
            ]
            events += [
                (
                    a.at,
                    a.action,
                    f"{a.subject}, by {a.actor}" + (f": {a.comment}" if a.comment else ""),
                )
                for a in state.actions_of(connection, model.name)
            ]
            for failure in failures.of(connection, model.name):
                again = f" ({failure.cycles:,} cycles, to {formats.moment(failure.last_at)})"
                details = failure.error + (again if failure.cycles > 1 else "")
                if failure.cycles:
                    events.append((failure.first_at, "failed", details))
                else:
                    until = formats.moment(failure.recovered_at)
                    events.append((failure.first_at, "missed", f"no cycle ran until {until}"))
            for alert in state.alerts_of(connection, model.name):
                events.append((alert.raised_at, "raised", formats.alert(alert)))
                if alert.resolved_at:
                    events.append((alert.resolved_at, "resolved", formats.alert(alert)))
            rows = ([formats.moment(at), *rest] for at, *rest in sorted(events, key=lambda e: e[0]))
            grid(model.name, ["When", "What", "Details"], rows)
