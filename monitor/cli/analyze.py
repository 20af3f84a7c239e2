"""The `analyze` command: a file in, and no config."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from monitor.cli.options import Format, FormatChoice, Show, ShowChoice, Split
from monitor.cli.output.terminal import note, working
lazy from monitor.cli.output import formats
lazy from monitor.cli.output.results import print_results
lazy from monitor.pipeline.analyze import analyze_study, study_of
lazy from monitor.pipeline.results import Results

app = typer.Typer()


def _column(help: str, *names: str) -> Any:
    return typer.Option(*names, metavar="COL", help=help, rich_help_panel="Columns")


def _reading(help: str, metavar: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Reading the file")


def _events(help: str, metavar: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Events, joined on --patient")


def _where(pairs: Sequence[str] | None) -> dict[str, list[str]] | None:
    values: dict[str, list[str]] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f'"{pair}" names no value. Write it like order_type=LACTATE.')
        values.setdefault(name.strip(), []).append(value)
    return values or None


def _event_source(file: Path | None, time: str | None, where: Sequence[str] | None) -> Any:
    return {"file": file, "time": time, "where": _where(where)} if file or time or where else None


@app.command()
def analyze(
    context: typer.Context,
    file: Annotated[
        Path, typer.Argument(help="CSV, Parquet or xlsx; a folder of Parquet; or a quoted glob.")
    ],
    score: Annotated[str | None, _column("The model's score.")] = None,
    treated: Annotated[str | None, _column("Whether the patient was treated.")] = None,
    treated_at: Annotated[
        str | None, _column("When treatment began; needs --time and --follow-up.")
    ] = None,
    time: Annotated[str | None, _column("When the score was made.")] = None,
    groups: Annotated[
        list[str] | None, _column("Fit each of its values separately too.", "--group")
    ] = None,
    outcome: Annotated[str | None, _column("Whether the outcome occurred.")] = None,
    outcome_time: Annotated[str | None, _column("Time to the outcome, or to censoring.")] = None,
    clinician: Annotated[str | None, _column("The clinician or site that decided.")] = None,
    patient: Annotated[str | None, _column("The patient's id, to count each once.")] = None,
    version: Annotated[
        str | None, _column("The model's version. Each is fitted apart.", "--model-version")
    ] = None,
    characteristics: Annotated[
        list[str] | None, _column("A column to describe in Table 1.", "--characteristic")
    ] = None,
    where: Annotated[
        list[str] | None, _reading("Keep only the rows with this value.", "COL=VALUE")
    ] = None,
    treatments: Annotated[
        Path | None, _events("A file of orders, in place of --treated.", "FILE")
    ] = None,
    treatment_time: Annotated[str | None, _events("When each was made.", "COL")] = None,
    treatment_where: Annotated[
        list[str] | None, _events("Which of them count.", "COL=VALUE")
    ] = None,
    outcomes: Annotated[
        Path | None, _events("A file of outcomes, in place of --outcome.", "FILE")
    ] = None,
    outcome_at: Annotated[str | None, _events("When each occurred.", "COL")] = None,
    outcome_where: Annotated[list[str] | None, _events("Which of them count.", "COL=VALUE")] = None,
    outcome_follow_up: Annotated[str | None, _events("How long an outcome counts.", "48h")] = None,
    scale: Annotated[str, _reading("probability, percent or points.", "SCALE")] = "probability",
    follow_up: Annotated[
        str | None, _reading("How long after the score treatment counts.", "180d")
    ] = None,
    outcome_horizon: Annotated[
        str | None, _reading("Count outcomes to here, in the unit of --outcome-time.", "TIME")
    ] = None,
    data_through: Annotated[
        str | None, _reading("The data is complete before this day.", "DATE")
    ] = None,
    timezone: Annotated[
        str | None, _reading("The zone of times without an offset.", "ZONE")
    ] = None,
    sheet: Annotated[str | None, _reading("The workbook's sheet.", "NAME")] = None,
    date_order: Annotated[
        str | None, _reading("day-first, month-first or year-first.", "ORDER")
    ] = None,
    decimal_mark: Annotated[str | None, _reading("point or comma.", "MARK")] = None,
    treated_values: Annotated[str | None, _reading("Values that mean treated.", "A,B")] = None,
    untreated_values: Annotated[
        str | None, _reading("Values that mean untreated, like blank.", "A,B")
    ] = None,
    outcome_values: Annotated[
        str | None, _reading("Values that mean the outcome occurred.", "A,B")
    ] = None,
    no_outcome_values: Annotated[
        str | None, _reading("Values that mean it did not.", "A,B")
    ] = None,
    missing_values: Annotated[
        str | None, _reading("Codes for missing, like 999 or risk=999.", "A,B")
    ] = None,
    placeholder_treatment: Annotated[
        str | None, _reading("Treatment dates like 1900-01-01: rejected or untreated.", "AS")
    ] = None,
    repeats: Annotated[
        str | None,
        _reading("Which of a patient's scores counts: first, last or highest; or stream.", "WHICH"),
    ] = None,
    small_percentages: Annotated[
        bool,
        typer.Option(
            "--small-percentages",
            help="The percentages really are 1% or less.",
            rich_help_panel="Reading the file",
        ),
    ] = False,
    split: Split = None,
    operating_point: Annotated[
        str | None, typer.Option(metavar="X", help="The score at which the model alerts.")
    ] = None,
    guidelines: Annotated[
        list[str] | None,
        typer.Option("--guideline", metavar="X", help="Another cut-off to compare with."),
    ] = None,
    setting: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Any model setting, like min_cell_size=20."
        ),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write the full report here.")
    ] = None,
    form: FormatChoice = Format.TABLE,
    show: ShowChoice = None,
) -> None:
    """Learn the thresholds in a file."""
    if not setting and not (score and (treated or treated_at or treatments)):
        raise typer.BadParameter(
            "Name the columns with --score, and --treated or --treated-at; or give --treatments."
        )
    # Every other option is a setting of the same name.
    own = {"file", "setting", "report", "form", "show", "treatments", "treatment_time"}
    own |= {"treatment_where", "outcomes", "outcome_at", "outcome_where"}
    given = {name: value for name, value in context.params.items() if name not in own}
    given["where"] = _where(where)
    events = {
        "treatment": _event_source(treatments, treatment_time, treatment_where),
        "outcome": _event_source(outcomes, outcome_at, outcome_where),
    }
    given["events"] = {kind: source for kind, source in events.items() if source}
    with working(f"Counting {file.name}"):
        results = analyze_study(study_of(file, given, setting or []), None, datetime.now(UTC))
    print_results([results], form, show, [table for table in Show if table is not Show.FITS])
    if form is not Format.TABLE and show is not Show.LEFT_OUT:
        _note_left_out(results)
    if report:
        with working("Drawing the report"):
            results.report(report)
        note(f"Report: {report}")


def _note_left_out(results: Results) -> None:
    for row in results.left_out:
        if row.kind == "events":
            note(f"{row.reason.capitalize()}: {formats.count(row.n)} (rounded)")
        else:
            note(f"Rows {row.kind} ({row.period}), {row.reason}: {formats.count(row.n)}")
