"""The tally query: what is grouped by what, and the statements that do it on each engine."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from sqlalchemy import (
    case,
    func,
    or_,
)

from monitor.sources.cleaning.context import MISSING_WORDS, CleaningContext
from monitor.sources.cleaning.levels import MAX_LEVELS, tidy, too_many_levels
from monitor.sources.cleaning.numbers import looks_like_a_number, read_finite
from monitor.sources.columns import ColumnRef, GroupColumn, RequiredColumns
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.expressions import (
    Value,
    edges_reached,
    float_literal,
    int_literal,
    one_if,
)
from monitor.sources.query.bins import follow_up_bin
from monitor.sources.query.decisions import Decisions
from monitor.sources.query.follow_up import at_horizon
from monitor.sources.query.stream_columns import (
    ALERT_KEYS,
    MOVE_KEYS,
    MOVE_MEASURES,
    stream_columns,
)
from monitor.sources.readers.relation import Relation
from monitor.sources.request import Request
from monitor.stats.tally import Floats, Ints

# Groups are crossed while that gives at most this many combinations, since one pass over the
# rows costs less than several. Past it, cells grow with the sum of the levels.
_MAX_CROSSED = 24
_MAX_CROSSED_UNBINNED = 48  # Table 1 has no score bins to multiply its cells
WINDOW_INDEX = "place"  # a row's window; -1 or past the last if it is outside them, NULL if undated
WINDOW = "window_number"  # the same, but NULL unless the row is counted
UNPARSED = "doubt"


@dataclass(frozen=True, eq=False)
class Aggregate:
    keys: tuple[str, ...]
    measures: tuple[str, ...]  # "n" counts rows, "smallest" is a minimum, and the rest are sums


@dataclass
class Plan:
    decisions: Decisions
    columns: dict[str, Value] = field(default_factory=dict)
    keys: dict[GroupColumn, str] = field(default_factory=dict)  # the column that holds each part
    texts: dict[str, ColumnRef] = field(default_factory=dict)  # the keys that are not numbers
    numeric: dict[ColumnRef, str] = field(default_factory=dict)  # each characteristic's prefix
    note_bits: dict[str, int] = field(default_factory=dict)  # each note's bit in a row's status

    def __post_init__(self) -> None:
        self.context = self.decisions.context
        required = self.decisions.required
        self._bin = self.context.let(
            self.decisions.bins.number(self.context.sql, self.decisions.score)
        )
        self.columns[WINDOW] = self.decisions.window
        self._outcome = self.decisions.outcome  # at the horizon, if there is one
        self.follow_up: list[Aggregate] = []
        self.survival = self._plan_survival() if "outcome_time" in required.roles else []
        self.table_one = self._plan_table_one() if required.characteristics else []
        self.panels = self._plan_panels() if "clinician" in required.roles else []
        self.tallies = self._plan_tallies()  # last, since the others add notes and doubts
        self.days = self._plan_days()
        self.returns: list[Aggregate] = []
        self.second_scores: list[Aggregate] = []  # counted apart, and seldom needed
        if (visits := self.decisions.visits) and visits.returns:
            self.columns |= visits.returns | {"is_soon_second": visits.is_soon_second}
            self.returns = [Aggregate(tuple(visits.returns), ("n",))]
            self.second_scores = [Aggregate(("return_day",), ("is_soon_second",))]
        self.versions = self._plan_versions()
        self.moves: list[Aggregate] = []
        self.outcome_tallies: list[Aggregate] = []
        self.alerts: list[Aggregate] = []
        if self.decisions.stays:
            self._plan_stream()

    def _plan_versions(self) -> list[Aggregate]:
        """Counted first and apart, to choose each window's version."""
        version, time = self.decisions.version, self.decisions.time
        if version is None or time is None:
            return []
        self.columns |= {"version": version, "version_day": time.day}
        self.texts["version"] = self.decisions.required.roles["version"]
        return [Aggregate((WINDOW_INDEX, "version", "version_day"), ("n",))]

    def _plan_stream(self) -> None:
        assert self.decisions.stays is not None
        groups = list(self.decisions.required.groups.values())
        for key in {self.key(part) for parts in groups for part in parts}:
            self.columns[key] = self.decisions.stays.of_stay(self.columns[key])
        self.columns |= stream_columns(self.decisions)
        kept = [
            name
            for name in self.tallies[0].measures
            if name in ("n", "treated", "outcomes", "treated_outcomes")
        ]
        by_outcome = (*kept, "outcome_peak_sum", "treated_outcome_peak_sum")
        for levels in self._crossed(groups) or [()]:
            self.moves.append(Aggregate((*MOVE_KEYS, *levels), MOVE_MEASURES))
            keys = WINDOW_INDEX, "row_status", "outcome_bin", *levels
            self.outcome_tallies.append(Aggregate(keys, by_outcome))
        self.alerts = [Aggregate(ALERT_KEYS, ("n", "seconds"))]
        self.panels = [
            Aggregate((*one.keys, "earlier_bin"), (*one.measures, "earlier_sum"))
            for one in self.panels
        ]

    def key(self, part: GroupColumn) -> str:
        if part not in self.keys:
            name = self.keys[part] = f"level{len(self.keys)}"
            if part.cuts:
                number = read_finite(self.context, part.ref)
                self.columns[name] = case((number.is_not(None), edges_reached(number, part.cuts)))
            else:
                self.columns[name], self.texts[name] = self.context.text(part.ref), part.ref
        return self.keys[part]

    def _plan_days(self) -> list[Aggregate]:
        time = self.decisions.time
        if time is None:
            return []
        self.columns["day_number"] = case((~time.is_placeholder, time.day))
        self.columns["is_counted"] = one_if(self.decisions.reason == int_literal(0))
        measures = ("n", "treated") if self.decisions.early is None else ("n", "treated", "early")
        return [Aggregate(("day_number", "is_counted"), measures)]

    def _plan_tallies(self) -> list[Aggregate]:
        """Of every row. Those that are not counted have no bin, and a status that says why."""
        decisions = self.decisions
        score, treated, outcome = decisions.score, decisions.treated, self._outcome
        measures = {
            "score_sum": score,
            "treated": treated,
            "treated_score_sum": score * treated,
            "smallest": func.nullif(score, float_literal(0)),
        }
        if not decisions.bins.scale.is_risk:
            measures["smallest"] = case((score > float_literal(0), score))
        if decisions.early is not None:
            measures["early"] = decisions.early
        if outcome is not None:
            is_event = outcome == int_literal(1)
            measures["outcomes"] = case((is_event, int_literal(1)), else_=int_literal(0))
            measures["treated_outcomes"] = case((is_event, treated), else_=int_literal(0))
        if outcome is not None and self.follow_up:  # else a row's status tells, at less cost
            is_known = outcome >= int_literal(0)
            measures["outcome_known"] = one_if(is_known)
            measures["treated_outcome_known"] = case((is_known, treated), else_=int_literal(0))
        crossed = self._crossed(list(decisions.required.groups.values())) or [()]
        bin_key = decisions.bins.split_at_cutoffs(self._bin, score)
        keys = {
            WINDOW_INDEX: decisions.place,
            "row_status": self._row_status(),
            "bin": case((decisions.reason == int_literal(0), bin_key)),
        }
        self.columns |= keys | measures
        return [Aggregate((*keys, *levels), ("n", *measures)) for levels in crossed]

    def _row_status(self) -> Value:
        """A row's reason, and a bit for each remark. One key costs less than many sums."""
        note_bits = dict(self.decisions.notes)
        if self.context.unparsed_rows:
            note_bits[UNPARSED] = or_(*self.context.unparsed_rows)
        self.note_bits = {phrase: 2**number for number, phrase in enumerate(note_bits)}
        bits = (
            case((note_bits[r], int_literal(bit)), else_=int_literal(0))
            for r, bit in self.note_bits.items()
        )
        return sum(bits, self.decisions.reason * int_literal(2 ** len(note_bits)))

    def split_row_status(self, row_status: Floats) -> tuple[Ints, Ints]:
        reasons, bits = np.divmod(row_status.astype(np.int64), 2 ** len(self.note_bits))
        return reasons, bits

    def _plan_panels(self) -> list[Aggregate]:
        required = self.decisions.required
        keys = (
            WINDOW,
            self.key(GroupColumn(required.roles["clinician"])),
            "panel_bin",
            "was_treated",
        )
        self.columns["was_treated"] = self.decisions.treated
        self.columns["panel_bin"] = self.decisions.bins.for_panels(self._bin)
        measures = ["n", "score_sum"]
        if self._outcome is not None:
            self.columns["outcome_known"] = one_if(self._outcome >= int_literal(0))
            measures += ["outcome_known", "outcomes"]
        return [
            Aggregate(tuple(dict.fromkeys(keys + levels)), tuple(measures))
            for levels in self._crossed(list(required.groups.values())) or [()]
        ]

    def _plan_survival(self) -> list[Aggregate]:
        decisions, outcome = self.decisions, self.decisions.outcome
        assert outcome is not None
        time = read_finite(self.context, decisions.required.roles["outcome_time"])
        decisions.notes["outcome time missing"] = time.is_(None) | (time < float_literal(0))
        self.columns["survival_bin"] = decisions.bins.for_survival(self._bin)
        self.columns["time_bin"] = case(
            (outcome >= int_literal(0), follow_up_bin(self.context.sql, time))
        )
        self.columns["events"] = one_if(outcome == int_literal(1))
        if horizon := decisions.study.risk_horizon:
            self.follow_up = self._plan_follow_up(outcome, time, horizon)
        return [Aggregate((WINDOW, "survival_bin", "time_bin"), ("n", "events"))]

    def _plan_follow_up(self, outcome: Value, time: Value, horizon: float) -> list[Aggregate]:
        decisions, bins = self.decisions, self.decisions.bins
        self._outcome, step, self.columns["unseen"] = at_horizon(
            self.context, outcome, time, horizon
        )
        keys = {
            "band": bins.split_at_cutoffs(bins.for_panels(self._bin), decisions.score),
            "was_treated": decisions.treated,
            "step": step,
        }
        self.columns |= keys
        return [
            Aggregate((WINDOW, *keys, *levels), ("n", "outcomes", "unseen"))
            for levels in self._crossed(list(decisions.required.groups.values())) or [()]
        ]

    def _plan_table_one(self) -> list[Aggregate]:
        measures: dict[str, Value] = {}
        categorical = []
        for ref in self.decisions.required.characteristics:
            if not self._is_quantity(ref):
                categorical.append((GroupColumn(ref),))
                continue
            name = self.numeric[ref] = f"quantity{len(self.numeric)}"
            number = read_finite(self.context, ref)
            measures[f"{name}_n"] = one_if(number.is_not(None))
            measures |= {f"{name}_total": number, f"{name}_squares": number * number}
        self.columns |= measures
        first, *others = self._crossed(categorical, _MAX_CROSSED_UNBINNED) or [()]
        return [
            Aggregate((WINDOW, *first), ("n", *measures)),
            *(Aggregate((WINDOW, *keys), ("n",)) for keys in others),
        ]

    def _is_quantity(self, ref: ColumnRef) -> bool:
        """Flags and codes are categories. The first rows decide, whatever the windows."""
        kind = self.context.kind(ref)
        if self.decisions.required.cohort.is_typed or not (
            kind.is_number or kind is ColumnType.TEXT
        ):
            return kind.is_number
        sample = self.context.relation.sparse_sample(ref)
        values = [v for v in sample if v.lower() not in MISSING_WORDS]
        if not values:
            return kind.is_number
        numbers = [value for value in values if looks_like_a_number(value)]
        is_flag = all(re.fullmatch(r"[01]([.,]0+)?", number) for number in numbers)
        is_code = any(re.match(r"0\d", number) for number in numbers)
        return len(numbers) >= 0.9 * len(values) and not is_flag and not is_code

    def _crossed(
        self, groups: Sequence[Sequence[GroupColumn]], most: int = _MAX_CROSSED
    ) -> list[tuple[str, ...]]:
        packs: list[set[GroupColumn]] = []
        for parts in sorted(groups, key=self._combinations, reverse=True):
            for pack in packs:
                if pack >= {*parts} or self._combinations([*pack, *parts]) <= most:
                    pack.update(parts)
                    break
            else:
                packs.append({*parts})
        names = {part: self.key(part) for parts in groups for part in parts}
        return [tuple(name for part, name in names.items() if part in pack) for pack in packs]

    def _combinations(self, parts: Sequence[GroupColumn]) -> int:
        return math.prod(map(self._level_count, set(parts)))

    def _level_count(self, part: GroupColumn) -> int:
        if part.cuts:
            return len(part.cuts) + 1
        if known := self.decisions.required.cohort.level_counts.get(part.ref.name):
            return known
        if self.context.relation.is_costly:
            return 4  # a guess, to spare a run of the user's query
        spellings = set(self.context.relation.sample(part.ref))
        if len({tidy(spelling).casefold() for spelling in spellings}) > MAX_LEVELS:
            raise too_many_levels(part.ref, self.context.errors)
        return max(len(spellings), 2)


def plan_for(
    relation: Relation, required: RequiredColumns, request: Request, *, full_scan: bool = False
) -> Plan:
    return Plan(Decisions(CleaningContext(relation, request.study, full_scan), required, request))
