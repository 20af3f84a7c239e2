"""The tally query: what is grouped by what, and the statements that do it on each engine."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sqlalchemy import (
    CTE,
    Double,
    Select,
    case,
    cast,
    column,
    func,
    null,
    or_,
    select,
    tuple_,
    union_all,
)
from sqlalchemy.sql.expression import SelectBase

from monitor.sources.bins import follow_up_bin
from monitor.sources.decisions import Decisions
from monitor.sources.dialects import DuckDB, Kind, PostgreSQL
from monitor.sources.expressions import Value, edges_reached, one_if, real, whole
from monitor.sources.levels import MOST_LEVELS, tidy, too_many_levels
from monitor.sources.numbers import read_finite
from monitor.sources.reader import MISSING_WORDS
from monitor.sources.relation import Wanted
from monitor.sources.wishes import Part

# Groups are crossed while that gives at most this many combinations, since one pass over the
# rows costs less than several. Past it, cells grow with the sum of the levels.
_MOST_CROSSED = 24
WINDOW = "window_number"
DOUBT = "doubt"


@dataclass(frozen=True, eq=False)
class Aggregate:
    keys: tuple[str, ...]
    measures: tuple[str, ...]  # "n" counts rows, "smallest" is a minimum, and the rest are sums


@dataclass
class Plan:
    decisions: Decisions
    columns: dict[str, Value] = field(default_factory=dict)
    keys: dict[Part, str] = field(default_factory=dict)  # the column that holds each part
    texts: dict[str, Wanted] = field(default_factory=dict)  # the keys that are not numbers
    numeric: dict[Wanted, str] = field(default_factory=dict)  # each characteristic's prefix

    def __post_init__(self) -> None:
        self.reader = self.decisions.reader
        wishes = self.decisions.wishes
        self._bin = self.reader.let(
            self.decisions.bins.number(self.reader.sql, self.decisions.score)
        )
        self.tallies = self._plan_tallies()
        self.panels = self._plan_panels() if "clinician" in wishes.roles else []
        self.survival = self._plan_survival() if "outcome_time" in wishes.roles else []
        self.table_one = self._plan_table_one() if wishes.characteristics else []
        self.ledger = self._plan_ledger()

    def key(self, part: Part) -> str:
        if part not in self.keys:
            name = self.keys[part] = f"level{len(self.keys)}"
            if part.cuts:
                number = read_finite(self.reader, part.wanted)
                self.columns[name] = case((number.is_not(None), edges_reached(number, part.cuts)))
            else:
                self.columns[name], self.texts[name] = self.reader.text(part.wanted), part.wanted
        return self.keys[part]

    def _plan_ledger(self) -> Aggregate:
        """Every row, by day, by reason, and by which notes it has: one bit for each."""
        decisions, time = self.decisions, self.decisions.time
        remarks = dict(decisions.notes)
        if self.reader.doubts:
            remarks[DOUBT] = or_(*self.reader.doubts)
        self.remarks = {phrase: 2**number for number, phrase in enumerate(remarks)}
        bits = [case((remarks[r], whole(bit)), else_=whole(0)) for r, bit in self.remarks.items()]
        keys = {"reason": decisions.reason}
        if bits:
            keys["remarks"] = sum(bits[1:], bits[0])
        if time is not None:
            keys["day_number"] = case((~time.is_placeholder, time.day))
        self.columns |= keys | {"smallest": case((decisions.score > real(0), decisions.score))}
        return Aggregate(tuple(keys), ("n", "smallest"))

    def _plan_tallies(self) -> list[Aggregate]:
        decisions = self.decisions
        score, treated, outcome = decisions.score, decisions.treated, decisions.outcome
        keys = {WINDOW: decisions.window, "bin": decisions.bins.split_at_cutoffs(self._bin, score)}
        measures = {"score_sum": score, "treated": treated, "treated_score_sum": score * treated}
        if decisions.early is not None:
            measures["early"] = decisions.early
        # A cohort's outcome is censored, so it cannot be counted as a yes or a no.
        if outcome is not None and not decisions.wishes.cohort:
            keys["is_known"] = one_if(outcome >= whole(0))  # seldom 0, so cheaper than two sums
            occurred = self.reader.let(one_if(outcome == whole(1)))
            measures |= {"outcomes": occurred, "treated_outcomes": occurred * treated}
        self.columns |= keys | measures
        crossed = self._crossed(list(decisions.wishes.groups.values())) or [()]
        return [Aggregate((*keys, *levels), ("n", *measures)) for levels in crossed]

    def _plan_panels(self) -> list[Aggregate]:
        wishes = self.decisions.wishes
        keys = (WINDOW, self.key(Part(wishes.roles["clinician"])), "panel_bin", "was_treated")
        self.columns["was_treated"] = self.decisions.treated
        self.columns["panel_bin"] = self.decisions.bins.for_panels(self._bin)
        return [
            Aggregate(tuple(dict.fromkeys(keys + levels)), ("n", "score_sum"))
            for levels in self._crossed(list(wishes.groups.values())) or [()]
        ]

    def _plan_survival(self) -> list[Aggregate]:
        decisions, outcome = self.decisions, self.decisions.outcome
        assert outcome is not None
        time = read_finite(self.reader, decisions.wishes.roles["outcome_time"])
        decisions.notes["outcome time missing"] = time.is_(None) | (time < real(0))
        self.columns["survival_bin"] = decisions.bins.for_survival(self._bin)
        self.columns["time_bin"] = case((outcome >= whole(0), follow_up_bin(self.reader.sql, time)))
        self.columns["events"] = one_if(outcome == whole(1))
        return [Aggregate((WINDOW, "survival_bin", "time_bin"), ("n", "events"))]

    def _plan_table_one(self) -> list[Aggregate]:
        measures: dict[str, Value] = {}
        categorical = []
        for wanted in self.decisions.wishes.characteristics:
            if not self._is_quantity(wanted):
                categorical.append((Part(wanted),))
                continue
            name = self.numeric[wanted] = f"quantity{len(self.numeric)}"
            number = read_finite(self.reader, wanted)
            measures[f"{name}_n"] = one_if(number.is_not(None))
            measures |= {f"{name}_total": number, f"{name}_squares": number * number}
        self.columns |= measures
        moments = [Aggregate((WINDOW,), tuple(measures))] if measures else []
        return moments + [Aggregate((WINDOW, *keys), ("n",)) for keys in self._crossed(categorical)]

    def _is_quantity(self, wanted: Wanted) -> bool:
        """Flags and codes are categories. The first rows decide, whatever the windows."""
        kind = self.reader.kind(wanted)
        if self.decisions.wishes.cohort or not (kind.is_number or kind is Kind.TEXT):
            return kind.is_number
        values = [v for v in self.reader.relation.sample(wanted) if v.lower() not in MISSING_WORDS]
        if not values:
            return kind.is_number
        numbers = [v for v in values if re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", v)]
        is_flag = all(re.fullmatch(r"[01]([.,]0+)?", number) for number in numbers)
        is_code = any(re.match(r"0\d", number) for number in numbers)
        return len(numbers) >= 0.9 * len(values) and not is_flag and not is_code

    def _crossed(self, groups: Sequence[Sequence[Part]]) -> list[tuple[str, ...]]:
        packs: list[set[Part]] = []
        for parts in sorted(groups, key=self._combinations, reverse=True):
            for pack in packs:
                if pack >= {*parts} or self._combinations([*pack, *parts]) <= _MOST_CROSSED:
                    pack.update(parts)
                    break
            else:
                packs.append({*parts})
        names = {part: self.key(part) for parts in groups for part in parts}
        return [tuple(name for part, name in names.items() if part in pack) for pack in packs]

    def _combinations(self, parts: Sequence[Part]) -> int:
        return math.prod(map(self._level_count, set(parts)))

    def _level_count(self, part: Part) -> int:
        if part.cuts:
            return len(part.cuts) + 1
        if self.reader.relation.is_costly:
            return 4  # a guess, to spare a run of the user's query
        spellings = set(self.reader.relation.sample(part.wanted))
        if len({tidy(spelling).casefold() for spelling in spellings}) > MOST_LEVELS:
            raise too_many_levels(part.wanted, self.reader.places)
        return max(len(spellings), 2)

    def statements(
        self, only: Aggregate | None = None
    ) -> Iterator[tuple[list[Aggregate], SelectBase]]:
        """Each result has a first column that numbers the aggregate to which a row belongs."""
        main = [self.ledger, *self.tallies]
        everything = [*main, *self.survival, *self.table_one, *self.panels]
        relation, sql = self.reader.relation, self.reader.sql
        batches = [everything]
        if isinstance(sql, DuckDB):  # apart, the large ones need less memory
            batches = [main, self.table_one, *([one] for one in self.survival + self.panels)]
        elif isinstance(sql, PostgreSQL) and not relation.is_costly:
            # It runs a plain GROUP BY on all cores, but not grouping sets or a shared CTE.
            batches = (
                batches
                if "patient" in self.decisions.wishes.roles
                else [[one] for one in everything]
            )
        for batch in [[only]] if only else filter(None, batches):
            yield batch, self._statement(batch)

    def _statement(self, batch: list[Aggregate]) -> SelectBase:
        keys = list(dict.fromkeys(key for one in batch for key in one.keys))
        measures = list(dict.fromkeys(measure for one in batch for measure in one.measures))
        needed = {name: self.columns[name] for name in keys + measures if name != "n"}
        rows, sql = self.reader.steps.select(needed).cte("tm_decisions"), self.reader.sql
        if len(batch) == 1 or sql.one_pass == "union":
            if len(batch) > 1 and sql.materialized:
                rows = rows.prefix_with(sql.materialized)
            branches = [self._branch(rows, n, one, keys, measures) for n, one in enumerate(batch)]
            return union_all(*branches) if len(branches) > 1 else branches[0]

        def is_grouped_by(one: Aggregate) -> Value:
            return sum((func.grouping(column(key)) for key in one.keys), whole(0)) == whole(0)

        most_keys_first = sorted(enumerate(batch), key=lambda pair: -len(pair[1].keys))
        number = case(*((is_grouped_by(one), whole(n)) for n, one in most_keys_first))
        sets = func.grouping_sets(*(tuple_(*map(column, one.keys)) for one in batch))
        results = [
            number.label("part"),
            *map(column, keys),
            *(self._measure(m).label(m) for m in measures),
        ]
        return select(*results).select_from(rows).group_by(sets)

    def _branch(
        self, rows: CTE, number: int, one: Aggregate, keys: list[str], measures: list[str]
    ) -> Select[tuple[object, ...]]:
        values = {key: column(key) for key in one.keys} | {
            m: self._measure(m) for m in one.measures
        }
        nothing = {True: self.reader.sql.text(null()), False: cast(null(), Double)}
        results = [values.get(n, nothing[n in self.texts]).label(n) for n in keys + measures]
        grouped = select(whole(number).label("part"), *results).select_from(rows)
        return grouped.group_by(*map(column, one.keys))

    def _measure(self, name: str) -> Value:
        if name == "n":
            return func.count()
        if name == "smallest":
            return func.min(column(name))
        return func.sum(self.reader.sql.double(column(name)))
