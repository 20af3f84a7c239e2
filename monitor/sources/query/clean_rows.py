"""Each of the source's rows by itself: its clean values, and any reason to leave it out."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta

from sqlalchemy import case, or_

from monitor.sources import pce
from monitor.sources.cleaning.context import CleaningContext
from monitor.sources.cleaning.flags import BLANK, UNKNOWN, Flag
from monitor.sources.cleaning.numbers import is_finite, read_finite, read_number
from monitor.sources.cleaning.patients import is_rounded_id, patient_key
from monitor.sources.cleaning.timestamps import ParsedTime, Times, day_number
from monitor.sources.cleaning.timezones import ZoneRules
from monitor.sources.columns import ColumnRef, RequiredColumns, cohort_column
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.expressions import (
    Condition,
    Value,
    float_literal,
    int_literal,
    one_if,
)
from monitor.sources.query.bins import Bins
from monitor.sources.query.events import EventRows
from monitor.sources.query.reasons import (
    EVENT_UNREADABLE,
    EXTRA_FIELDS,
    FLAG_MISSING,
    FLAG_UNREADABLE,
    OFF_SCALE,
    OUTCOME_EARLIER,
    OUTCOME_MISSING,
    OUTCOME_PENDING,
    OUTCOME_UNKNOWN,
    OUTCOME_UNREADABLE,
    PATIENT_ROUNDED,
    ROW_CUT_SHORT,
    SCORE_MISSING,
    SCORE_UNREADABLE,
    TIME_MISSING,
    TIME_PLACEHOLDER,
    TIME_UNREADABLE,
    TREATED_BEFORE,
    TREATMENT_MISSING,
    TREATMENT_PLACEHOLDER,
    TREATMENT_UNREADABLE,
    Reason,
)
from monitor.sources.request import Request
from monitor.windows import Window


class CleanRows:
    """Expressions over the source's rows. Nothing here counts them."""

    def __init__(
        self, context: CleaningContext, required: RequiredColumns, request: Request
    ) -> None:
        self.context, self.required, self.study = context, required, request.study
        self.reasons: list[Reason] = []  # numbered from 1; the first that holds is the row's
        self.notes: dict[str, Condition] = {}
        self.notices: list[str] = []
        self.flags: dict[str, Flag] = {}
        self.input_flags: dict[str, Flag] = {}  # of the equations
        self._conditions: list[Condition] = []
        roles, let = required.roles, context.let

        if context.relation.malformed is not None:
            malformed = let(context.relation.malformed)
            self._reject(ROW_CUT_SHORT, malformed == int_literal(1))
            self._reject(EXTRA_FIELDS, malformed == int_literal(2))
        timed = [roles[role] for role in ("time", "treated_at") if role in roles]
        self.times = Times(context, timed, _zone_rules(request))
        self.time = self._read_time(request.windows) if "time" in roles else None
        self._apply_cohort_rules()
        self.score = self._read_score() if "score" in roles else self._compute_score()
        self.patient = self._read_patient(request) if "patient" in roles else None
        self.early: Value | None = None
        self.waited: Value | None = None  # seconds from the score to the first treatment
        self.treatment: ParsedTime | None = None
        self.outcome_time: Value | None = None
        if self.study.is_stream:
            self.treatment_time = self._read_stream_treatment()
        else:
            self.treated = (
                self._read_treated() if "treated" in roles else self._read_treatment_time()
            )
        self.outcome = self._read_outcome() if "outcome" in roles else None  # 1, 0, or below 0
        if self.study.events.outcome and not self.study.is_stream:  # a stream's is joined later
            self.outcome = self._join_outcome(request.outcomes_before)

        is_single = "score" in roles and context.kind(roles["score"]) is ColumnType.REAL
        self.bins = Bins(required.cohort.scale, self.study.cutoffs, is_single)
        numbered = [(test, int_literal(number)) for number, test in enumerate(self._conditions, 1)]
        self.own_reason = let(case(*numbered, else_=int_literal(0)))
        self.place = let(self._place_among(request.windows))

    @property
    def has_binary_outcome(self) -> bool:
        return any(phrase in self.notes for phrase in OUTCOME_UNKNOWN)

    def number_of(self, phrase: str) -> int:
        return 1 + [reason.phrase for reason in self.reasons].index(phrase)

    def _reject(self, phrase: str, condition: Condition) -> None:
        self.reasons.append(Reason("rejected", phrase))
        self._conditions.append(condition)

    def _exclude(self, phrase: str, condition: Condition, *, is_always_shown: bool = False) -> None:
        self.reasons.append(Reason("excluded", phrase, is_always_shown))
        self._conditions.append(condition)

    def _read_time(self, windows: Sequence[Window]) -> ParsedTime:
        ref = self.required.roles["time"]
        time = self.times.read(ref)
        if windows[0].start > date(1902, 1, 1):
            self.times.skip_before(ref, windows[0].start)
        self._reject(TIME_MISSING, time.day.is_(None) & self.context.is_missing(ref))
        self._reject(TIME_UNREADABLE, time.day.is_(None))
        self._reject(TIME_PLACEHOLDER, time.is_placeholder)
        return time

    def _apply_cohort_rules(self) -> None:
        cohort, raw = self.required.cohort, self.context.raw
        if cohort.exclusion:
            exclusion = raw(cohort_column(cohort.exclusion))
            for number, phrase in enumerate(cohort.reasons):
                self._exclude(phrase, exclusion == int_literal(number), is_always_shown=True)
        for phrase, name in cohort.noted.items():
            self.notes[phrase] = raw(cohort_column(name)) == int_literal(1)

    def _read_score(self) -> Value:
        context, ref = self.context, self.required.roles["score"]
        scale = self.required.cohort.scale
        number = read_number(context, ref, scale)
        on_scale = (
            number.between(float_literal(0), float_literal(1))
            if scale.is_risk
            else is_finite(number)
        )
        score = context.let(case((on_scale, number)))
        self._reject(OFF_SCALE, score.is_(None) & is_finite(number))
        self._reject(SCORE_MISSING, score.is_(None) & context.is_missing(ref))
        self._reject(SCORE_UNREADABLE, score.is_(None))
        return score

    def _compute_score(self) -> Value:
        context, inputs = self.context, self.required.inputs
        assert self.study.pce is not None
        scored = pce.from_columns(
            self.study.pce,
            number=lambda name: read_finite(context, inputs[name]),
            flag=self._read_input_flag,
            text=lambda name: context.let(context.sql.trim(context.text(inputs[name]))),
        )
        for phrase, condition in scored.rejected.items():
            self._reject(phrase, condition)
        for phrase, condition in scored.excluded.items():
            self._exclude(phrase, condition)
        return context.let(scored.score)

    def _read_input_flag(self, name: str) -> Value:
        ref = self.required.inputs[getattr(self.study.pce, name)]
        flag = self.input_flags[name] = Flag(ref, f"{name}_values", f"no_{name}_values", "pce")
        value = flag.read(self.context)
        self._reject(f"{name} missing", value == int_literal(BLANK))
        self._reject(f"{name} unreadable", value == int_literal(UNKNOWN))
        return self.context.let(case((value >= int_literal(0), value)))

    def _read_patient(self, request: Request) -> Value:
        context, ref = self.context, self.required.roles["patient"]
        patient = patient_key(context, ref)
        if (is_rounded := is_rounded_id(context, ref)) is not None:
            self._reject(PATIENT_ROUNDED, is_rounded)
        if context.relation.events or self.study.is_stream:  # the row can be tied to no other
            self._reject("patient missing", patient.is_(None))
        else:
            self.notes["patient missing"] = patient.is_(None)
        if self.study.reading.repeats in ("first", "stream"):
            self._read_whole_histories(ref, request)
        return patient

    def _read_whole_histories(self, patient: ColumnRef, request: Request) -> None:
        """Picking out the recent patients pays only if the source reaches back much further."""
        steps, start = self.context.steps, request.windows[0].start
        if self.time and steps.filters:
            length = min(request.windows[-1].end, request.tomorrow) - start
            if self.times.has_row_before(self.time.ref, start - max(length, timedelta(0))):
                column = self.context.relation.fields[patient].column
                steps.also_reads = self.context.relation.is_in(column, steps.filtered(column))
            else:
                steps.filters.clear()

    def _read_treated(self) -> Value:
        flag = Flag(self.required.roles["treated"], "treated_values", "untreated_values")
        self.flags["treated"] = flag
        treated = flag.read(self.context)
        self._reject(FLAG_MISSING, treated == int_literal(BLANK))
        self._reject(FLAG_UNREADABLE, treated == int_literal(UNKNOWN))
        return treated

    def _first_treatment(self) -> tuple[ParsedTime, Times]:
        """With the context of the table that it comes from."""
        if self.study.events.treatment:
            events = EventRows("treatment", self.times)
            treatment, is_unreadable = events.join()
            self._reject(EVENT_UNREADABLE, is_unreadable == int_literal(1))
            return treatment, events.times
        ref = self.required.roles["treated_at"]
        context, day = self.context, self.time.day if self.time else None
        treatment = self.treatment = replace(self.times.read(ref), follows=day)
        if codes := [code for code in context.missing_codes(ref) if code not in ("", "none")]:
            is_coded = context.let(one_if(context.is_one_of(ref, codes)))
            self._reject(TREATMENT_MISSING, is_coded == int_literal(1))
        self._reject(TREATMENT_UNREADABLE, treatment.day.is_(None) & ~self.context.is_missing(ref))
        if self.study.reading.placeholder_treatment == "rejected":
            self._reject(TREATMENT_PLACEHOLDER, treatment.is_placeholder)
        return treatment, self.times

    def _read_treatment_time(self) -> Value:
        context, score, (treatment, times) = self.context, self.time, self._first_treatment()
        assert score is not None
        if self.study.follow_up % timedelta(days=1):
            both = (score.ref, self.times), (treatment.ref, times)
            self.notices += [
                f'"{ref.name}" shows no time of day, so the hours of `follow_up` cannot be judged: '
                "calendar days are compared, and a treatment just after midnight may not count."
                for ref, its_times in both
                if its_times.holds_dates(ref)
            ]
        waited = self.times.between(score, treatment)
        waited = self.waited = context.let(case((~treatment.is_placeholder, waited)))
        if not self.required.cohort.excludes_earlier_treatment:
            self._exclude(TREATED_BEFORE, waited < float_literal(0))

        def within(length: timedelta) -> Value:
            return context.let(one_if(waited <= float_literal(length.total_seconds())))

        if self.study.early_look:
            self.early = within(self.study.early_look)
        return within(self.study.follow_up)

    def _read_stream_treatment(self) -> Value:
        assert self.time is not None
        treatment, times = self._first_treatment()
        has_values = times.context.relation.sample(treatment.ref)
        if has_values and times.holds_dates(treatment.ref) > self.times.holds_dates(self.time.ref):
            raise self.context.errors.error(
                treatment.ref.key,
                f'"{treatment.ref.name}" shows no time of day, so the scores before a treatment '
                "cannot be told from those after it. Name a column that has one.",
            )
        return self.context.let(case((~treatment.is_placeholder, treatment.earliest)))

    def _read_outcome(self) -> Value:
        flag = Flag(self.required.roles["outcome"], "outcome_values", "no_outcome_values")
        outcome = flag.read(self.context)
        if not self.required.cohort.outcome_is_censored:  # else it is no yes or no
            self.flags["outcome"] = flag
            self.notes[OUTCOME_MISSING] = outcome == int_literal(BLANK)
            self.notes[OUTCOME_UNREADABLE] = outcome == int_literal(UNKNOWN)
        return outcome

    def _join_outcome(self, known_before: date | None) -> Value:
        assert self.time is not None and self.study.outcome_follow_up is not None
        outcome, is_unreadable = EventRows("outcome", self.times).join()
        waited = self.context.let(self.times.between(self.time, outcome))
        self.outcome_time = outcome.earliest
        unknown = {
            OUTCOME_UNREADABLE: is_unreadable == int_literal(1),
            OUTCOME_EARLIER: waited < float_literal(0),
        }
        if known_before:
            unknown[OUTCOME_PENDING] = self.time.day >= int_literal(day_number(known_before))
        self.notes |= unknown
        in_time = one_if(waited <= float_literal(self.study.outcome_follow_up.total_seconds()))
        return self.context.let(case((or_(*unknown.values()), int_literal(UNKNOWN)), else_=in_time))

    def _place_among(self, windows: Sequence[Window]) -> Value:
        """The window's number; -1 before the first, one past the last after it, NULL if undated."""
        if self.time is None:
            return int_literal(0)
        edges = [day_number(windows[0].start), *(day_number(window.end) for window in windows)]
        reached = self.context.sql.days_reached(self.time.day, edges)
        return case((~self.time.is_placeholder, reached - int_literal(1)))


def _zone_rules(request: Request) -> ZoneRules:
    first, last = request.windows[0].start.year, request.windows[-1].end.year
    last = last if last < date.max.year else request.now.year
    study = request.study
    waits = [study.follow_up, study.events.outcome and study.outcome_follow_up]
    follow_up_years = max(wait.days for wait in waits if isinstance(wait, timedelta)) // 365 + 1
    return ZoneRules(request.study.timezone, max(first - 1, 1970), last + follow_up_years)
