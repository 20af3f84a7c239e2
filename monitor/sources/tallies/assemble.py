"""From the query's cells to each window's counts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.counts import EVERYONE, MISSING, Level, WindowCounts
from monitor.sources.cleaning import levels
from monitor.sources.columns import ColumnRef, GroupColumn
from monitor.sources.query.plan import WINDOW, WINDOW_INDEX, Aggregate
from monitor.sources.query.reasons import OUTCOME_UNKNOWN
from monitor.sources.request import Request
from monitor.sources.tallies.fetch import ColumnArrays, QueryResult
from monitor.sources.tallies.row_counts import RowCounts
from monitor.sources.tallies.streams import alert_counts, move_rows, with_passed_records
from monitor.stats.aggregates import Moments, Panels, Survival
from monitor.stats.censoring import FollowUp
from monitor.stats.tally import MEASURES, Floats, Ints, Moves, Tally, sum_by

_AS_IN_A_TALLY = {
    "outcome_bin": "bin",
    "outcome_peak_sum": "score_sum",
    "treated_outcome_peak_sum": "treated_score_sum",
}


class Assembly:
    def __init__(self, result: QueryResult, request: Request) -> None:
        self.result, self.plan, self.request = result, result.plan, request
        self.required = result.plan.decisions.required
        self._groups = {EVERYONE.group: (), **self.required.groups}
        self._fields: list[dict[str, Any]] = [{} for _ in request.windows]

    def windows(self, row_counts: RowCounts) -> list[WindowCounts]:
        self._add_tallies(self.plan.tallies, "tallies")
        if self.plan.moves:
            self._add_tallies(self.plan.outcome_tallies, "outcome_tallies")
            self._add_moves()
            self._add_alerts()
        for fields, version in zip(self._fields, self.request.versions, strict=False):
            fields["version"] = version
        self._add_table_one()
        if self.plan.panels:
            self._add_panels(row_counts)
        if self.plan.survival:
            self._add_survival()
        if horizon := self.request.study.risk_horizon:
            self._add_follow_up(horizon)
        return [
            WindowCounts(
                window,
                smallest_positive=row_counts.smallest_positive[number],
                rejected=row_counts.rejected[number],
                excluded=row_counts.excluded[number],
                noted=row_counts.noted[number],
                **self._fields[number],
            )
            for number, window in enumerate(self.request.windows)
        ]

    def _put(self, window: int, field: str, key: object, value: object) -> None:
        self._fields[window].setdefault(field, {})[key] = value

    def _add_tallies(self, aggregates: list[Aggregate], field: str) -> None:
        pending = dict(self._groups)
        for aggregate in sorted(aggregates, key=lambda one: len(self.result[one]["n"])):
            cells = self.result[aggregate].items()
            table = self._counted({_AS_IN_A_TALLY.get(name, name): v for name, v in cells})
            low, high, bin_rank = self.plan.decisions.bins.edges(table["bin"])
            zeros = np.zeros(len(bin_rank))
            measures = np.column_stack([table.get(name, zeros) for name in MEASURES])
            for group, parts in self._groups_in(aggregate, pending):
                level, names = self._levels(table, group, parts)
                first, sums = sum_by([_packed_key(table[WINDOW], level, bin_rank)], measures)
                lows, highs = low[bin_rank[first]], high[bin_rank[first]]
                for (window, code), rows in _runs(table[WINDOW][first], level[first]):
                    tally = Tally(lows[rows], highs[rows], sums[rows])
                    self._put(window, field, names[code], tally)

    def _inside(self, aggregate: Aggregate, key: str) -> ColumnArrays:
        table = self.result.take(aggregate)
        keep = (table[key] >= 0) & (table[key] < len(self._fields))
        return {name: column[keep] for name, column in table.items()} | {WINDOW: table[key][keep]}

    def _add_moves(self) -> None:
        pending = dict(self._groups)
        for aggregate in self.plan.moves:
            table = self._inside(aggregate, "move_window")
            moves = move_rows(table, self.plan.decisions.bins)
            for group, parts in self._groups_in(aggregate, pending):
                level, names = self._levels(table, group, parts)
                order = np.lexsort([level, table[WINDOW]])
                for (window, code), rows in _runs(table[WINDOW][order], level[order]):
                    # Moves outnumber stays, and so may favour another spelling of the level.
                    tallies, name = self._fields[window]["tallies"], names[code].name.casefold()
                    own = next(k for k in tallies if (k.group, k.name.casefold()) == (group, name))
                    tallies[own] = replace(tallies[own], moves=Moves.of(moves[order[rows]]))

    def _add_alerts(self) -> None:
        table = self._inside(self.plan.alerts[0], "stay_window")
        order = np.argsort(table[WINDOW])
        for (window,), rows in _runs(table[WINDOW][order]):
            own = {name: column[order[rows]] for name, column in table.items()}
            self._fields[window]["alerts"] = alert_counts(own, self.plan.decisions.bins)

    def _groups_in(
        self, aggregate: Aggregate, pending: dict[str, tuple[GroupColumn, ...]]
    ) -> Iterator[tuple[str, tuple[GroupColumn, ...]]]:
        """Removes and yields the pending groups whose keys are all in this aggregate."""
        for group, parts in list(pending.items()):
            if {*map(self.plan.key, parts)} <= {*aggregate.keys}:
                yield group, pending.pop(group)

    def _counted(self, table: ColumnArrays) -> ColumnArrays:
        index = table[WINDOW_INDEX]
        keep = (index >= 0) & (index < len(self._fields)) & ~np.isnan(table["bin"])
        table = {name: column[keep] for name, column in table.items()} | {WINDOW: index[keep]}
        if "outcomes" in table and "outcome_known" not in table:
            unknown = sum(self.plan.note_bits.get(phrase, 0) for phrase in OUTCOME_UNKNOWN)
            is_known = self.plan.split_row_status(table["row_status"])[1] & unknown == 0
            table["outcome_known"] = is_known * table["n"]
            table["treated_outcome_known"] = is_known * table["treated"]
        return table

    def _add_panels(self, row_counts: RowCounts) -> None:
        """Rows with no clinician are in no panel: together they would look like one huge one."""
        key = self.plan.key(GroupColumn(self.required.roles["clinician"]))
        names = [levels.tidy(name) for name in self.result.vocabulary(key)]
        ids = [levels.pseudonym(name, self.request.pseudonym_key) for name in names]
        pseudonyms, rank = np.unique(np.array(ids, dtype=np.int64), return_inverse=True)
        if len(pseudonyms) > levels.MAX_CLINICIANS:
            raise levels.too_many_levels(self.plan.texts[key], self.plan.context.errors)
        is_named = np.array([name != MISSING for name in names], dtype=bool)
        self._note_clinicians(self.result[self.plan.panels[0]], key, row_counts, names, ids)
        pending = dict(self._groups)
        for aggregate in self.plan.panels:
            table = self.result.take(aggregate)
            keep = is_named[table[key].astype(int)]
            table = {name: table.pop(name)[keep] for name in list(table)}
            table = with_passed_records(table) if "earlier_bin" in table else table
            clinician = rank[table[key].astype(int)]
            for group, parts in self._groups_in(aggregate, pending):
                self._put_panels(table, clinician, pseudonyms, group, parts)

    def _put_panels(
        self,
        table: ColumnArrays,
        clinician: Ints,
        pseudonyms: Ints,
        group: str,
        parts: Sequence[GroupColumn],
    ) -> None:
        level, found = self._levels(table, group, parts)
        bins, treated = table["panel_bin"], table["was_treated"]
        joined = _packed_key(table[WINDOW], level, clinician, bins, treated)
        first, sums = sum_by(
            [joined],
            np.column_stack([table[m] for m in self.plan.panels[0].measures if m != "earlier_sum"]),
        )
        for (window, position), rows in _runs(table[WINDOW][first], level[first]):
            at = first[rows]
            keys = (
                pseudonyms[clinician[at]],
                bins[at].astype(np.int64),
                treated[at].astype(np.int64),
            )
            self._put(window, "panels", found[position], Panels(*keys, *sums[rows].T))

    def _note_clinicians(
        self, table: ColumnArrays, key: str, row_counts: RowCounts, names: list[str], ids: list[int]
    ) -> None:
        first, sums = sum_by([_packed_key(table[WINDOW], table[key])], table["n"][:, None])
        windows, codes = (table[name][first].astype(int).tolist() for name in (WINDOW, key))
        seen = list(zip(windows, codes, sums[:, 0].tolist(), strict=True))
        for window, code, n in sorted(seen, key=lambda one: (one[2], names[one[1]])):
            if names[code] == MISSING:
                noted = row_counts.noted[window]
                noted["clinician missing"] = noted.get("clinician missing", 0) + int(n)
            elif self.request.study.report.name_clinicians:
                self._put(window, "clinician_names", ids[code], names[code])

    def _add_survival(self) -> None:
        table = self.result[self.plan.survival[0]]
        table = {name: column[~np.isnan(table["time_bin"])] for name, column in table.items()}
        keys = [table[name].astype(np.int64) for name in (WINDOW, "survival_bin", "time_bin")]
        first, sums = sum_by([_packed_key(*keys)], np.column_stack([table["n"], table["events"]]))
        window, score_bin, time_bin = (key[first] for key in keys)
        for (number,), rows in _runs(window):
            survival = Survival(score_bin[rows], time_bin[rows], sums[rows, 0], sums[rows, 1])
            self._fields[number]["survival"] = survival

    def _add_follow_up(self, horizon: float) -> None:
        pending = dict(self._groups)
        for aggregate in self.plan.follow_up:
            table = self.result.take(aggregate)
            keep = ~np.isnan(table["step"])
            table = {name: column[keep] for name, column in table.items()}
            low = self.plan.decisions.bins.band_lows(table["band"])
            keys = np.array([low, table["was_treated"], table["step"]])
            measures = np.column_stack([table[name] for name in aggregate.measures])
            for group, parts in self._groups_in(aggregate, pending):
                level, names = self._levels(table, group, parts)
                first, sums = sum_by([table[WINDOW], level, *keys], measures)
                for (window, code), rows in _runs(table[WINDOW][first], level[first]):
                    found = FollowUp(horizon, *keys[:, first[rows]], *sums[rows].T)
                    self._put(window, "follow_up", names[code], found)

    def _add_table_one(self) -> None:
        for ref in self.required.characteristics:
            if prefix := self.plan.numeric.get(ref):
                table = self.result[self.plan.table_one[0]]
                columns = [table[f"{prefix}_{name}"] for name in ("n", "total", "squares")]
                first, sums = sum_by([table[WINDOW]], np.column_stack(columns))
                for window, (n, total, squares) in zip(
                    table[WINDOW][first], sums.tolist(), strict=True
                ):
                    if n:
                        self._put(int(window), "moments", ref.name, Moments(int(n), total, squares))
                continue
            table = self.result.smallest_with(
                self.plan.table_one, [self.plan.key(GroupColumn(ref))]
            )
            level, names = self._levels(table, ref.name, [GroupColumn(ref)])
            first, sums = sum_by([table[WINDOW], level], table["n"][:, None])
            for row, (n,) in zip(first, sums, strict=True):
                self._put(int(table[WINDOW][row]), "categories", names[level[row]], int(n))

    def _levels(
        self, table: ColumnArrays, group: str, parts: Sequence[GroupColumn]
    ) -> tuple[Ints, list[Level]]:
        """Each row's level, as a position in a list of levels."""
        if not parts:
            return np.zeros(len(table[WINDOW]), dtype=np.int64), [EVERYONE]
        codes = [np.nan_to_num(table[self.plan.key(part)], nan=-1).astype(int) for part in parts]
        _, example, combination = np.unique(
            _packed_key(*codes), return_index=True, return_inverse=True
        )
        words = [self._words(part) for part in parts]
        typed = [
            levels.combined([word[code[row]] for word, code in zip(words, codes, strict=True)])
            for row in example
        ]
        spelt, spelling = np.unique(np.array(typed, dtype=object), return_inverse=True)
        spelling = spelling[combination]
        counts = np.bincount(
            spelling * len(self._fields) + table[WINDOW].astype(int),
            table["n"],
            len(spelt) * len(self._fields),
        ).reshape(len(spelt), len(self._fields))
        first_windows = (counts > 0).argmax(axis=1)
        seen = zip(
            spelt, first_windows.tolist(), counts[np.arange(len(spelt)), first_windows], strict=True
        )
        known = [level.name for level in self.request.known_levels if level.group == group]
        chosen = levels.spellings(seen, known)
        names = sorted({chosen[name.casefold()] for name in spelt})
        if len(names) > levels.MAX_LEVELS:
            raise levels.too_many_levels(
                ColumnRef(parts[0].ref.key, group), self.plan.context.errors
            )
        position = np.array(
            [names.index(chosen[name.casefold()]) for name in spelt], dtype=np.int64
        )
        return position[spelling], [Level(group, name) for name in names]

    def _words(self, part: GroupColumn) -> list[str]:
        if part.cuts:
            return [*levels.band_names(part.cuts), MISSING]
        return [levels.tidy(typed) for typed in self.result.vocabulary(self.plan.key(part))]


def _packed_key(*keys: NDArray[Any]) -> Ints:
    """Packs integer keys into one with the same sort order, which is much faster to sort."""
    joined = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys if len(joined) else ():
        lowest = key.min()
        joined = joined * (int(key.max() - lowest) + 1) + (key - lowest).astype(np.int64)
    return joined


def _runs(*keys: Floats | Ints) -> Iterator[tuple[tuple[int, ...], slice]]:
    """The stretches of rows over which the sorted keys stay the same."""
    if size := len(keys[0]):
        starts = [0, *(np.flatnonzero(np.any([np.diff(key) != 0 for key in keys], axis=0)) + 1)]
        for start, end in zip(starts, [*starts[1:], size], strict=True):
            yield tuple(int(key[start]) for key in keys), slice(start, end)
