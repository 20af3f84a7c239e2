"""Commands for setting a model up: `init` and `check`. Neither touches the store's contents."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, ConfigPath, ModelName
from monitor.cli.output.export import create_private
from monitor.cli.output.terminal import complain, grid, note, say, working
from monitor.errors import MonitorError
lazy from monitor.cli.output import formats
lazy from monitor.cli.output.attrition import print_attrition
lazy from monitor.cli.run import for_each
lazy from monitor.config.load import Config, load_config
lazy from monitor.config.model import Model
lazy from monitor.connections import ENCRYPTED, PLAINTEXT
lazy from monitor.notify.smtp import connected
lazy from monitor.pipeline.check import Preview, preview
lazy from monitor.pipeline.init_config import starter_config
lazy from monitor.report.templating import check_templates
lazy from monitor.sources.readers.database import describe_connection
lazy from monitor.store.engine import probe

app = typer.Typer()


@app.command()
def init(
    file: Annotated[Path | None, typer.Argument(help="A file to propose the config from.")] = None,
    path: ConfigPath = DEFAULT_CONFIG,
    url: Annotated[str | None, typer.Option(help="Or a database, with --table.")] = None,
    table: Annotated[str | None, typer.Option(help="A table or view in it.")] = None,
    treatments: Annotated[
        str | None, typer.Option(help="A file or table of orders, to join to the scores.")
    ] = None,
) -> None:
    """Write a config: an example, or one proposed from your data."""
    with working("Looking at the data"):
        text, questions = starter_config(path.absolute().parent, file, url, table, treatments)
    with create_private(path) as out:
        out.write(text)
    say(f"Wrote {path}.")
    for question in questions:
        say(f"- {question}")
    say(f"Edit it, then run: threshold-monitor check -c {path}")


@app.command()
def check(path: ConfigPath = DEFAULT_CONFIG, name: ModelName = None) -> None:
    """Test the config and its connections, and preview what would be counted."""
    config = load_config(path)
    say(f"{path}: valid")
    is_working = True
    for test in (_check_store, _check_mail):
        try:
            say(test(config))
        except MonitorError as error:
            complain(str(error))
            is_working = False
    for_each(config.chosen(name), _preview)
    if not is_working:
        raise typer.Exit(1)


def _check_store(config: Config) -> str:
    return f"store: {probe(config.store.get_secret_value())}"


def _check_mail(config: Config) -> str:
    if config.email is None:
        return "email: not set, so nothing is mailed; `report` writes a file"
    with connected(config.email):
        encryption = PLAINTEXT if config.email.security == "none" else ENCRYPTED
        return f"email: connected to {config.email.host}, {encryption}"


def _preview(model: Model) -> None:
    say(f"\n{model.name}", "bold")
    check_templates(model.report.templates)
    if connection := describe_connection(model):
        say(f"source: {connection}")
    with working(f"Counting {model.name}"):
        found = preview(model, datetime.now(UTC))
    if days := formats.days(found.first_day, found.horizon):
        say(f"Rows from {days}.")
    print_attrition(found.attrition)
    closed = formats.plural(found.closed, "window")
    say(f"{closed} would close, {found.in_baseline:,} of them in the baseline.")
    if fit := found.fit:
        treated = formats.share(fit.treated_share)
        say(f"Decisions: {formats.count(fit.n)} (rounded); {treated} treated")
        say(f"Majority-vote threshold:  {formats.threshold(fit.majority, model.scale)}")
        say(f"Treatment-rate threshold: {formats.threshold(fit.rate, model.scale)}")
    for group, levels in found.levels.items():
        say(f"{group}: {formats.plural(levels, 'level')}")
    _print_waits(model, found)
    for notice in found.notices:
        note(notice)
    if found.obstacle:
        raise MonitorError(found.obstacle)


def _print_waits(model: Model, found: Preview) -> None:
    def within(windows: int | None) -> str:
        return formats.plural(windows, model.window) if windows else "over a year"

    grid(
        "\nTime to find a lasting change, going by the baseline so far",
        ["Treated per 1,000", "Odds ratio", "In half of cases", "In 4 of 5"],
        (
            [f"+{w.per_1000}", f"{w.odds_ratio:.2f}", within(w.usually), within(w.nearly_always)]
            for w in found.waits
        ),
    )
