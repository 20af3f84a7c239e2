"""Results on standard output: tables for people, or flat rows for programs."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from monitor.cli.options import Format, Show
from monitor.cli.output import formats
from monitor.cli.output.export import write_csv, write_json
from monitor.cli.output.performance import print_performance
from monitor.cli.output.terminal import grid, note, tracked
from monitor.pipeline.results import Results
from monitor.stats.threshold import Threshold
from monitor.views import Level
from monitor.views.row_types import Table

_PARTS = ("", "_low", "_high")


def print_results(
    models: Sequence[Results], form: Format, show: Show | None, beside_fits: Sequence[Show] = ()
) -> None:
    """`beside_fits` are the tables that people get too, unless they ask for one."""
    models = [replace(r, _progress=lambda periods: tracked(periods, "Fitting")) for r in models]
    if form is Format.TABLE:
        for results in models:
            for name in [show] if show else [Show.FITS, *beside_fits]:
                _PRINTERS[name](results)
            if show and show in _WHY_EMPTY and not getattr(results, show.attribute):
                note(f"{results.model}: {_WHY_EMPTY[show]}")
    else:
        attribute = (show or Show.FITS).attribute
        tables: list[Table[Any]] = [getattr(results, attribute) for results in models]
        records = [record for table in tables for record in table.records()]
        if form is Format.JSON:
            write_json(records, sys.stdout)
        else:
            write_csv(tables[0].columns, (record.values() for record in records), sys.stdout)
    for results in models:
        for notice in results.notices:
            note(notice)


def _parts(row: object, name: str) -> tuple[Any, Any, Any]:
    value, low, high = (getattr(row, name + part) for part in _PARTS)
    return value, low, high


def _per_1000(row: object, name: str) -> str:
    return formats.interval(*_parts(row, name), lambda value: f"{round(value):+d}")


def _p(value: float | None) -> str:
    return "-" if value is None else "<0.001" if value < 0.001 else f"{value:.2g}"


def _learned(row: object, name: str, results: Results) -> str:
    return formats.threshold(
        Threshold(getattr(row, f"{name}_status"), *_parts(row, name)), results.scale
    )


def _fits(results: Results) -> None:
    fits = results.fits
    if not fits:
        note(f"{results.model}: no window has closed yet.")
    has_levels = any(row.group != "all" for row in fits)
    grid(
        f"{results.model}: learned thresholds with 95% intervals (* marks the selected form)",
        [
            "Period",
            "Version",
            "Who",
            "Form",
            "n",
            "Treated",
            "Brier",
            "Majority vote",
            "Treatment rate",
            "Alarm",
        ],
        (
            [
                formats.period(row),
                "" if row.period.startswith("version") else row.version or "",
                formats.level(Level(row.group, row.level)) if has_levels else "",
                row.form + "*" * row.selected,
                formats.count(row.n),
                formats.count(row.treated),
                "-" if row.brier is None else f"{row.brier:.4f}",
                _learned(row, "majority_threshold", results),
                _learned(row, "rate_threshold", results),
                "drift" if row.drift else "",
            ]
            for row in fits
        ),
    )


def _distances(results: Results) -> str:
    return "in percentage points" if results.scale.is_risk else "in points"


def _cutoffs(results: Results) -> None:
    distance = formats.distance(results.scale)
    grid(
        f"Against cut-offs (gaps are threshold minus cut-off, {_distances(results)})",
        [
            *("Period", "Cut-off", "Majority gap", "Rate gap", "Chance of\ntreatment", "Flagged"),
            *("Flagged,\nuntreated", "Unflagged,\ntreated"),
        ],
        (
            [
                formats.period(row),
                f"{results.scale.show(row.cutoff, 6)} {row.kind.replace('_', ' ')}",
                formats.interval(*_parts(row, "majority_gap"), distance),
                formats.interval(*_parts(row, "rate_gap"), distance),
                formats.share(row.chance),
                formats.share(row.flagged_share),
                formats.share(row.flagged_untreated_share),
                formats.share(row.unflagged_treated_share),
            ]
            for row in results.cutoffs
        ),
    )


def _comparisons(results: Results) -> None:
    distance = formats.distance(results.scale)
    grid(
        f"Change (thresholds {_distances(results)}; they also follow the patient mix)",
        ["From", "To", "Majority vote", "Treatment rate", "Treated per 1,000\nat equal risk", "p"],
        (
            [
                formats.days(row.earlier_start, row.earlier_end),
                formats.days(row.start, row.end),
                formats.interval(*_parts(row, "majority_change"), distance),
                formats.interval(*_parts(row, "rate_change"), distance),
                _per_1000(row, "practice_per_1000"),
                _p(row.p_value),
            ]
            for row in results.comparisons
        ),
    )


def _burden(results: Results) -> None:
    figures = ("alerts_per_100_days", "hours_to_treatment", "hours_to_outcome")
    grid(
        "Alerts (hours are medians, from a stay's first alert)",
        ["Period", "Cut-off", "Stays that alert", "Per 100 days", "To treatment", "To the outcome"],
        (
            [
                formats.period(row),
                f"{results.scale.show(row.cutoff, 6)} {row.kind.replace('_', ' ')}",
                formats.share(row.alerted_share),
                *(
                    "" if (value := getattr(row, name)) is None else f"{value:g}"
                    for name in figures
                ),
            ]
            for row in results.burden
        ),
    )


def _impact(results: Results) -> None:
    def jump(row: object, name: str) -> str:
        if (status := getattr(row, f"{name}_status")) != "ok":
            return (status or "").replace("_", " ")
        return formats.interval(*_parts(row, name), lambda share: f"{100 * share:+.1f}")

    grid(
        "The jump at the operating point (per 100 patients just above it, against just below)",
        ["Period", "Cut-off", "In force", "More treated", "More with the outcome"],
        (
            [
                formats.period(row),
                results.scale.show(row.cutoff, 6),
                row.in_force,
                jump(row, "treatment_jump"),
                jump(row, "outcome_jump"),
            ]
            for row in results.impact
        ),
    )


def _subgroups(results: Results) -> None:
    grid(
        "Subgroups against their reference level, at equal risk",
        [
            "Period",
            "Who",
            "Against",
            "Treated per 1,000",
            "p",
            "Outcomes per 1,000,\nat equal treatment",
            "Reading",
        ],
        (
            [
                row.period,
                formats.level(Level(row.group, row.level)),
                row.reference,
                _per_1000(row, "difference_per_1000"),
                _p(row.p_value),
                "" if row.outcomes_per_1000 is None else _per_1000(row, "outcomes_per_1000"),
                ", ".join(
                    str(part).replace("_", " ")
                    for part in (row.direction, row.verdict)
                    if part not in (None, "none")
                ),
            ]
            for row in results.subgroups
            if row.level != row.reference
        ),
    )


def _clinicians(results: Results) -> None:
    grid(
        "Clinicians at equal risk (in log-odds, shrunk towards the whole)",
        ["Period", "Clinician", "n", "Treated", "Tendency", "Majority vote", "Flag"],
        (
            [
                row.period,
                row.clinician,
                formats.count(row.n),
                formats.count(row.treated),
                f"spread {formats.interval(*_parts(row, 'spread'), '{:.2f}'.format)}"
                if row.spread is not None
                else formats.interval(*_parts(row, "tendency"), "{:+.2f}".format),
                _learned(row, "majority_threshold", results),
                row.flag or "",
            ]
            for row in results.clinicians
        ),
    )


def _left_out(results: Results) -> None:
    grid(
        "Rows left out or noted",
        ["Period", "Kind", "Reason", "Rows"],
        (
            [formats.period(row), row.kind, row.reason, formats.count(row.n)]
            for row in results.left_out
        ),
    )


_WHY_EMPTY: dict[Show, str] = {
    Show.IMPACT: "a jump needs an operating point, and a period with decisions.",
    Show.BURDEN: "alerts are counted only for a stream, with `repeats: stream`.",
}
_PRINTERS = {
    Show.FITS: _fits,
    Show.CUTOFFS: _cutoffs,
    Show.COMPARISONS: _comparisons,
    Show.IMPACT: _impact,
    Show.BURDEN: _burden,
    Show.SUBGROUPS: _subgroups,
    Show.CLINICIANS: _clinicians,
    Show.PERFORMANCE: print_performance,
    Show.LEFT_OUT: _left_out,
}
