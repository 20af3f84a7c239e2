"""Findings as tables, for someone who can already read the data: small counts go, others stay."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from monitor.alerts import Alert
from monitor.config.values import score_from
from monitor.counts import EVERYONE, Level, Period
from monitor.disclosure import Disclosure
from monitor.errors import MonitorError
from monitor.evaluate.findings import Findings
from monitor.evaluate.practice import Practice
from monitor.pipeline.audit_tables import ClinicianRow, SubgroupRow, clinician_rows, subgroup_rows
from monitor.pipeline.publish import shown_contrast
from monitor.pipeline.tables import (
    ComparisonRow,
    CutoffRow,
    FitRow,
    ReasonRow,
    Table,
    estimate_fields,
    threshold_fields,
)
from monitor.stats.scale import Scale
from monitor.stats.threshold import Status, Threshold
from monitor.summary import Provenance
from monitor.windows import Window

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from monitor.report import View
    from monitor.report.candidates import Candidate
    from monitor.report.outcomes import Performance
    from monitor.report.periods import ShownZones
    from monitor.stats.further import Trial

Periods = Sequence[tuple[str, Practice]]


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """What `monitor.analyze` and `monitor.history` return. Each table is made on first use."""

    _findings: Findings
    _periods: Periods
    provenance: Provenance
    notices: Sequence[str] = ()
    _alerts: Sequence[Alert] = ()
    _undated: Mapping[str, int] = field(default_factory=dict)
    # A report's trend may need a count of its own.
    _for_report: Callable[[Findings], Findings] = lambda findings: findings
    # Wraps the periods as they are fitted, for a progress bar.
    _watch: Callable[[Periods], Iterable[tuple[str, Practice]]] = iter

    @property
    def model(self) -> str:
        return self._findings.study.name

    @property
    def scale(self) -> Scale:
        return self._findings.study.scale

    @cached_property
    def fits(self) -> Table[FitRow]:
        """One row for each period, group level and form."""
        return Table(FitRow, self._fit_rows())

    @cached_property
    def cutoffs(self) -> Table[CutoffRow]:
        """Each period against its operating point and the guidelines."""
        return Table(CutoffRow, self._cutoff_rows())

    @cached_property
    def comparisons(self) -> Table[ComparisonRow]:
        """Later periods against earlier ones, with the test at equal risk."""
        return Table(ComparisonRow, self._comparison_rows())

    @cached_property
    def subgroups(self) -> Table[SubgroupRow]:
        """Each level against its group's reference level, at equal risk."""
        rows = (
            subgroup_rows(self._place(label, practice.period.span), practice, outcomes)
            for label, practice, outcomes in self._audited
        )
        return Table(SubgroupRow, chain.from_iterable(rows))

    @cached_property
    def clinicians(self) -> Table[ClinicianRow]:
        """Each clinician's tendency to treat at equal risk."""
        rows = (
            clinician_rows(self._place(label, practice.period.span), practice)
            for label, practice, _ in self._audited
        )
        return Table(ClinicianRow, chain.from_iterable(rows))

    @cached_property
    def left_out(self) -> Table[ReasonRow]:
        """Rows that were rejected, excluded, or counted with a caveat, by reason."""
        return Table(ReasonRow, self._reason_rows())

    @property
    def performance(self) -> "Performance | None":
        """The score against outcomes: AUC, Harrell's C, calibration, and measures at a cut-off."""
        return self._view.performance

    @property
    def zones(self) -> "ShownZones | None":
        """Possible commissions and omissions in the headline period."""
        return self._view.current.zones if self._view.current else None

    @property
    def forms(self) -> "list[Trial]":
        """The further forms named in `report.forms`, beside the paper's two, out of sample."""
        return self._view.forms

    @property
    def candidates(self) -> "list[Candidate]":
        """What other operating points would flag."""
        return self._view.candidates

    def threshold_at(self, chance: float | str) -> Threshold:
        """The score at which this share of patients is treated, in the headline period."""
        chance = score_from(chance, Scale.PROBABILITY)
        if not 0 < chance < 1:
            raise MonitorError(f"{chance} is not a chance between 0 and 1. Give it like 0.25.")
        current = self._view.current
        return current.threshold_at(chance) if current else Threshold(Status.TOO_FEW)

    def figures(self) -> "dict[str, Figure]":
        """The report's figures, by name."""
        from monitor.report import figures

        return figures(self._for_report(self._findings))

    def to_frame(self) -> "pd.DataFrame":
        return self.fits.to_frame()

    def report(self, path: str | PathLike[str] | None = None) -> str:
        """The full report as one HTML document, also written to `path` if one is given."""
        from monitor.report import render_report

        page = render_report(self._for_report(self._findings), self.provenance, self._alerts)
        if path is not None:
            _save(page, Path(path))
        return page

    def __repr__(self) -> str:
        return repr(self.fits)

    @cached_property
    def _view(self) -> "View":
        from monitor.report import View

        current = self._findings.current
        return View(self._findings, published=current is not None and _rule(current).published)

    @property
    def _audited(self) -> list[tuple[str, Practice, Period | None]]:
        """Periods with their outcomes. One window is too thin to audit, so a history is pooled."""
        findings = self._findings
        if findings.signals is None:
            return [(label, p, findings.outcomes and p.period) for label, p in self._periods]
        pooled = [
            ("baseline", findings.baseline, None),
            ("current", findings.current, findings.outcomes),
        ]
        return [(label, practice, outcomes) for label, practice, outcomes in pooled if practice]

    def _place(self, label: str, span: Window) -> dict[str, Any]:
        start, end = _dates(span)
        return {"model": self.model, "start": start, "end": end, "period": label}

    def _fit_rows(self) -> Iterator[FitRow]:
        findings, seen = self._findings, set[Level]()
        is_exact = all(withholds_nothing(practice) for _, practice in self._periods)
        for label, practice in self._watch(self._periods):
            span = practice.period.span
            # A level keeps its row, and so its alarm, in a period when nobody was in it.
            seen |= set(practice.period.levels)
            levels = [EVERYONE, *sorted(seen - {EVERYONE})]
            rule = _rule(practice, is_exact=is_exact)
            by_form = [
                rule.fits({level: practice.fit(level, form) for level in levels})
                for form in findings.forms.both
            ]
            for level, fit in ((level, fits[level]) for level in levels for fits in by_form):
                yield FitRow(
                    **self._place(label, span),
                    group=level.group,
                    level=level.name,
                    form=fit.form,
                    selected=fit.form == findings.forms.held.name,
                    n=fit.n,
                    treated=fit.treated,
                    slope=fit.slope,
                    intercept=fit.intercept,
                    brier=fit.brier,
                    **threshold_fields(fit),
                    drift=findings.drift_stood(span, level) if findings.signals else None,
                )

    def _cutoff_rows(self) -> Iterator[CutoffRow]:
        for label, practice in self._watch(self._periods):
            guidelines = [("guideline", cutoff) for cutoff in practice.study.guidelines]
            for kind, cutoff in [("operating_point", practice.operating_point), *guidelines]:
                if cutoff is None:
                    continue
                at = _rule(practice).cutoff(practice.at(cutoff))
                yield CutoffRow(
                    **self._place(label, practice.period.span),
                    kind=kind,
                    cutoff=cutoff,
                    **estimate_fields(
                        majority_gap=at.majority_gap, rate_gap=at.rate_gap, chance=at.chance
                    ),
                    flagged_share=at.flagged_share,
                    flagged_untreated_share=at.flagged_untreated_share,
                    unflagged_treated_share=at.unflagged_treated_share,
                )

    def _comparison_rows(self) -> Iterator[ComparisonRow]:
        for name, contrast in self._findings.contrasts.items():
            shown = shown_contrast(contrast, _rule(contrast.earlier, contrast.later))
            start, end = _dates(shown.earlier)
            yield ComparisonRow(
                **self._place(name, shown.later),
                earlier_start=start,
                earlier_end=end,
                **estimate_fields(
                    majority_change=shown.majority,
                    rate_change=shown.rate,
                    practice_per_1000=shown.practice_per_1000,
                ),
                p_value=shown.p_value,
            )

    def _reason_rows(self) -> Iterator[ReasonRow]:
        for label, practice in self._periods:
            for kind in ("rejected", "excluded", "noted"):
                for reason, n in _rule(practice).reasons(getattr(practice.period, kind)).items():
                    place = self._place(label, practice.period.span)
                    yield ReasonRow(**place, kind=kind, reason=reason, n=n)
        for reason, n in (
            Disclosure.of(self._findings.study, published=False).reasons(self._undated).items()
        ):
            yield ReasonRow(self.model, None, None, "undated", "rejected", reason, n)


def _save(page: str, path: Path) -> None:
    try:
        if path.is_file() and path.stat().st_size:
            # A slip of the shell's completion could name the store or the data.
            with path.open("rb") as earlier:
                is_page = earlier.read(9).lower() == b"<!doctype"
            if not (is_page or path.suffix.lower() in (".html", ".htm")):
                raise MonitorError(f"{path} exists and is no report. Choose another path.")
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise MonitorError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


def _rule(*practices: Practice, is_exact: bool = False) -> Disclosure:
    """An exact count over several windows, less their own rows, would give a withheld one."""
    is_pooled = any(len(practice.period.windows) > 1 for practice in practices)
    return Disclosure.of(practices[0].study, published=is_pooled and not is_exact)


def withholds_nothing(practice: Practice) -> bool:
    exact = Disclosure.of(practice.study, published=False)
    tallies = (tally for counts in practice.period.windows for tally in counts.tallies.values())
    return all(exact.allows(tally.total, tally.total_treated) for tally in tallies)


def _dates(span: Window) -> tuple[date | None, date | None]:
    return (
        None if span.start == date.min else span.start,
        None if span.end == date.max else span.end,
    )
