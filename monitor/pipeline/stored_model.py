"""What the store holds for one model, read in one go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Self

from monitor.config.model import Model
from monitor.counts import EVERYONE, Period, WindowCounts
from monitor.disclosure.rare_levels import pool_rare_levels
from monitor.evaluate.model_history import MAX_OUTCOME_DELAY, ModelHistory
from monitor.pipeline.fingerprint import fingerprint
from monitor.store import Store, results_history, state, unconfirmed
from monitor.store.results_history import Stage, StoredResult, StoredWindow
from monitor.store.state import State
from monitor.store.unconfirmed import Unconfirmed
from monitor.views.summary import Provenance
from monitor.windows import Window


@dataclass(frozen=True, eq=False)
class Series:
    """Windows counted under one fingerprint, with the settings as they were last typed."""

    digest: str
    config: str
    windows: Mapping[Window, StoredWindow]


@dataclass(frozen=True, eq=False)
class StoredModel:
    model: Model
    state: State
    result: StoredResult | None = None
    windows: Mapping[Window, StoredWindow] = field(default_factory=dict)
    accepted: Sequence[Window] = ()
    unconfirmed: Unconfirmed = field(default_factory=dict)
    # In order of last use; empty unless the settings have changed since the last result.
    series_before: Sequence[Series] = ()
    first_counted: datetime | None = None
    # Recent windows whose counts have changed since their outcomes matured, as they were then.
    first_matured: Mapping[Window, StoredWindow] = field(default_factory=dict)

    @classmethod
    def read(cls, store: Store, model: Model, number: int | None = None) -> Self:
        """As it stood at that result, or as it stands."""
        with store.reading() as connection:
            result = results_history.result(connection, model.name, number)
            as_of = result.number if result else 0

            def windows(series: str) -> dict[Window, StoredWindow]:
                found = results_history.windows(connection, model.name, series, as_of)
                return {one.counts.window: one for one in found}

            series = result.series if result and number is not None else fingerprint(model)
            before = []
            if result and result.series != series:
                lasts = results_history.last_of_each_series(connection, model.name)
                before = [Series(r.series, r.config, windows(r.series)) for r in lasts]
            matured = []
            if result and model.outcome_follow_up is not None:
                since = result.as_of.date() - model.outcome_follow_up - MAX_OUTCOME_DELAY
                matured = results_history.first_matured(connection, model.name, series, since)
            return cls(
                model,
                state.state_of(connection, model.name),
                result,
                windows(series),
                results_history.accepted(connection, model.name, model.baseline.span, as_of),
                unconfirmed.read(connection, model.name) if number is None else {},
                before,
                results_history.first_as_of(connection, model.name),
                {one.counts.window: one for one in matured},
            )

    @property
    def closed(self) -> list[StoredWindow]:
        return [one for _, one in sorted(self.windows.items()) if one.stage is not Stage.EARLY]

    def history(
        self, now: datetime, horizon: date | None, held_back: Sequence[Window] = ()
    ) -> ModelHistory:
        closed = self.closed
        early = [one for _, one in sorted(self.windows.items()) if one.stage is Stage.EARLY]
        mature = [one.counts.window.end for one in closed if one.stage is Stage.MATURE]
        counts = pool_rare_levels(self.model, [self._shown(one) for one in (*closed, *early)])
        return ModelHistory(
            self.model,
            counts[: len(closed)],
            now,
            horizon,
            counts[len(closed) :],
            max(mature, default=None),
            self.accepted,
            held_back=held_back,
            watched_for=now - (self.first_counted or now),
        )

    def provenance(self, result: StoredResult) -> Provenance:
        recent = self.closed[-(self.model.trailing or self.model.window.per_year) :]
        summary = result.parsed_summary()
        carried = [one.counts for one in self.closed if one.carried]
        return replace(
            result.provenance(),
            restated=[one.counts.window for one in recent if one.restated],
            undated=summary.undated,
            held_back=summary.held_back,
            carried=Period(carried).span if carried else None,
        )

    def _shown(self, one: StoredWindow) -> WindowCounts:
        """A carried window keeps what was dropped from the config, in case it is put back."""
        if not one.carried:
            return one.counts
        model, counts = self.model, one.counts
        groups = {EVERYONE.group, *(group.name for group in model.groups)}
        has_clinicians = model.is_cohort or model.columns.clinician

        def is_described(name: str) -> bool:
            return name in model.characteristics or (model.is_cohort and not model.characteristics)

        return replace(
            counts,
            tallies={k: v for k, v in counts.tallies.items() if k.group in groups},
            panels={k: v for k, v in counts.panels.items() if k.group in groups and has_clinicians},
            moments={k: v for k, v in counts.moments.items() if is_described(k)},
            categories={k: v for k, v in counts.categories.items() if is_described(k.group)},
            clinician_names=counts.clinician_names if model.report.name_clinicians else {},
        )
