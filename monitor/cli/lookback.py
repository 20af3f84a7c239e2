"""Commands that read the store: `status`, `history`, `report` and `log`."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
from monitor.cli.terminal import grid, note, say, working

if TYPE_CHECKING:
    from monitor.summary import Health, Summary

app = typer.Typer()

ResultNumber = Annotated[
    int | None, typer.Option("--result", min=1, help="As it stood at this result; see `log`.")
]


@app.command()
def status(path: ConfigPath = DEFAULT_CONFIG, name: ModelName = None) -> None:
    """Show each model's latest figures, alerts and health."""
    from monitor.config.load import load_config
    from monitor.store import Store
    from monitor.store.engine import NoStoreYet
    from monitor.summary import Health

    config = load_config(path)
    names = [model.name for model in config.chosen(name)]
    try:
        with Store.open(config.store.get_secret_value(), create=False) as store:
            healths = store.health(names)
    except NoStoreYet:
        healths = [Health(name) for name in names]
    for health in healths:
        say(health.model, "bold")
        say("".join(f"  {label:<17}{text}\n" for label, text in _health_lines(health)))


def _health_lines(health: "Health") -> Iterator[tuple[str, str]]:
    from monitor.cli import words

    yield "Last success", words.moment(health.last_success)
    if health.error:
        yield "Failing", f"{words.moment(health.last_failure)}: {health.error}"
    if health.horizon:
        yield "Data horizon", str(health.horizon)
    if health.summary:
        yield from _summary_lines(health.summary)
        if not health.alerts:
            yield "Alerts", "none"
    for alert in health.alerts:
        acknowledged = ", acknowledged" if alert.acknowledged_at else ""
        yield "Alert", f"{words.alert(alert)} since {alert.since}{acknowledged}"
    if health.silenced_until and health.silenced_until > datetime.now(UTC):
        yield "Silenced until", words.moment(health.silenced_until)
    if health.mail_waiting or health.mail_failed:
        yield "Mail", f"{health.mail_waiting} waiting, {health.mail_failed} refused"


def _summary_lines(summary: "Summary") -> Iterator[tuple[str, str]]:
    from monitor.cli import words

    scale, fit = summary.scale, summary.fit
    yield "Closed windows", f"{summary.closed_windows:,}"
    if fit and summary.span:
        yield "Headline period", words.days(summary.span.start, summary.span.end)
        yield (
            "Decisions",
            f"{words.count(fit.n)} (rounded); {words.share(fit.treated_share)} treated",
        )
        yield "Form", summary.form + (", provisional" if summary.form_is_provisional else "")
        yield "Majority vote", words.threshold(fit.majority, scale)
        yield "Treatment rate", words.threshold(fit.rate, scale)
    if summary.operating_point is not None:
        yield "Operating point", scale.show(summary.operating_point, 6)
    for reason, n in summary.rejected.items():
        yield "Rejected rows", f"{reason}: {words.count(n)} in the last window"
    for kind, reason in summary.cannot_judge.items():
        yield "Cannot judge", f"{kind}: {reason.replace('_', ' ')}"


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
    from monitor.cli.options import Show
    from monitor.cli.tables import print_results
    from monitor.pipeline.lookback import NeverRun, stored_results

    with opened(path) as (config, store):
        found = []
        for model in [config.only(name)] if number else config.chosen(name):
            try:
                found.append(stored_results(store, model, number, split))
            except NeverRun as error:
                note(str(error))
    if not found:
        raise typer.Exit(1)
    print_results(found, form, show, [Show.COMPARISONS] if split else [])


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
    from monitor.cli.cycles import for_each
    from monitor.config.model import Model
    from monitor.pipeline.lookback import stored_results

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
                results = stored_results(store, model, number, split)
                results.report(target)
            for notice in results.notices:
                note(notice)
            say(str(target))

        for_each(models, write)


@app.command()
def log(path: ConfigPath = DEFAULT_CONFIG, name: ModelName = None) -> None:
    """List results, restatements, alerts and what people did about them."""
    from monitor.cli import words
    from monitor.store import history as stored
    from monitor.store import state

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
                    f"{words.days(w.start, w.end)}; result {n - 1} has the earlier figures",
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
            for alert in state.alerts_where(connection, model=model.name).get(model.name, []):
                events.append((alert.raised_at, "raised", words.alert(alert)))
                if alert.resolved_at:
                    events.append((alert.resolved_at, "resolved", words.alert(alert)))
            rows = ([words.moment(at), *rest] for at, *rest in sorted(events, key=lambda e: e[0]))
            grid(model.name, ["When", "What", "Details"], rows)
