"""The source's rows as clean decisions: each one counted, or left out for one reason."""

from collections.abc import Sequence

from sqlalchemy import Unicode, case, func, literal, or_

from monitor.counts import LATER_SCORE, OTHER_VERSION
from monitor.sources.cleaning.context import CleaningContext
from monitor.sources.cleaning.flags import BLANK, UNKNOWN
from monitor.sources.cleaning.timestamps import day_number
from monitor.sources.columns import RequiredColumns
from monitor.sources.engines.expressions import (
    Condition,
    Value,
    int_literal,
    one_if,
    step_function,
)
from monitor.sources.query.clean_rows import CleanRows
from monitor.sources.query.reasons import (
    IN_RUN_IN,
    OUTCOME_MISSING,
    OUTCOME_UNREADABLE,
    TREATED_BEFORE,
    Reason,
)
from monitor.sources.query.stays import Crossings, Scores, Stays, seconds
from monitor.sources.query.visits import Visits
from monitor.sources.request import Request


class Decisions(CleanRows):
    """Adds the rules that depend on a patient's other rows, or on the window's version."""

    def __init__(
        self, context: CleaningContext, required: RequiredColumns, request: Request
    ) -> None:
        super().__init__(context, required, request)
        self.reason = self.own_reason
        self.stays: Stays | None = None
        self.visits: Visits | None = None
        self.version = self._read_version() if "version" in required.roles else None
        if self.study.is_stream:
            self._follow_stays(request)
        elif self.patient is not None:
            self._exclude_repeats(self.patient, request)
        else:
            self._exclude_usable(self._other_version(self.place, request.versions))
        is_inside = self.place.between(int_literal(0), int_literal(len(request.windows) - 1))
        self.window = case(((self.reason == int_literal(0)) & is_inside, self.place))

    def _read_version(self) -> Value:
        context, ref = self.context, self.required.roles["version"]
        return context.let(context.word(case((~context.is_missing(ref), context.text(ref)))))

    def _other_version(self, place: Value, versions: Sequence[str]) -> dict[str, Condition]:
        """The rule that keeps the rows of each window's own version."""
        if self.version is None or not versions:
            return {}
        starts = [n for n, name in enumerate(versions) if n and name != versions[n - 1]]
        names: list[Value] = [literal(versions[n], Unicode) for n in (0, *starts)]
        in_use = step_function(place, [int_literal(n) for n in starts], names)
        return {OTHER_VERSION: self.version != in_use}

    def _follow_stays(self, request: Request) -> None:
        """From here on, the score and treatment are the stay's, and only its first row counts."""
        assert self.time is not None and self.patient is not None
        context, day, versions = self.context, self.time.day, request.versions
        let, left_out = context.let, {}
        self.waited = self.treatment_time - self.time.earliest
        if versions:
            first_day, first_place = (
                let(func.min(value).over(partition_by=[self.patient, self.reason]))
                for value in (day, self.place)
            )
            self._exclude_usable(self._other_version(first_place, versions))
        scores = Scores(
            context,
            [self.patient, self.reason],
            self.time.earliest,
            self.score,
            place=self.place,
            treatment=self.treatment_time,
        )
        if versions:
            left_out[OTHER_VERSION] = scores.lowest(day) > first_day
        left_out[TREATED_BEFORE] = scores.was_treated_before
        is_left_out = or_(self.reason != int_literal(0), *left_out.values())
        self.stay_is_counted = one_if(is_left_out) == int_literal(0)
        self.crossings = Crossings.of(scores, self.bins, self.stay_is_counted)
        by = [self.reason, self.place, day, *self.crossings, context.any_unparsed()]
        scores.merge_others(keeps=self.own_reason != int_literal(0), flag=self.outcome, by=by)
        if self.study.events.outcome:
            self.outcome = self._join_outcome(request.outcomes_before)
        self.stays = stays = Stays(scores, self.outcome)

        self._exclude_usable({LATER_SCORE: ~stays.is_first, **left_out})
        self.notes["treatment later than the follow-up"] = stays.was_treated_late
        self.score, self.treated = stays.peak, stays.treated
        if self.outcome is not None:
            self.outcome = let(self._outcome_of_stay(self.outcome, stays))

    def _outcome_of_stay(self, on_row: Value, stays: Stays) -> Value:
        if self.outcome_time is None:
            flag = stays.highest_in_stay(on_row)
            self.notes[OUTCOME_MISSING] = flag == int_literal(BLANK)
            self.notes[OUTCOME_UNREADABLE] = flag == int_literal(UNKNOWN)
            return flag
        assert self.study.outcome_follow_up is not None
        in_time = self.outcome_time <= stays.last_time + seconds(self.study.outcome_follow_up)
        is_unknown = stays.of_stay(on_row) < int_literal(0)
        return case((is_unknown, int_literal(UNKNOWN)), else_=one_if(in_time))

    def _exclude_repeats(self, patient: Value, request: Request) -> None:
        run_in_end, other = request.run_in_end, self._other_version(self.place, request.versions)
        ties = [self.treated.desc(), *([] if self.outcome is None else [self.outcome.desc()])]
        visits = self.visits = Visits(
            self.context,
            patient,
            self.time,
            self.score,
            reason=self.reason,
            place=self.place,
            ties=ties,
            is_other_version=other.get(OTHER_VERSION),
        )
        rules = other | {"repeat score for the same patient": visits.is_repeat}
        if run_in_end and self.time:
            is_early = self.time.day < int_literal(day_number(run_in_end))
            rules[IN_RUN_IN] = is_early
        self._exclude_usable(rules)

    def _exclude_usable(self, rules: dict[str, Condition]) -> None:
        """Rules that look at a patient's other rows, and so come after all the rest."""
        if not rules:
            return
        numbered = [(self.reason != int_literal(0), self.reason)]
        for phrase, condition in rules.items():
            if (reason := Reason("excluded", phrase)) not in self.reasons:
                self.reasons.append(reason)
            numbered.append((condition, int_literal(self.reasons.index(reason) + 1)))
        self.reason = self.context.let(case(*numbered, else_=int_literal(0)))
