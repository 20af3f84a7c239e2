"""One monitored model: what is counted, and what it is compared with."""

from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from monitor.config.alarms import Alarms
from monitor.config.events import Events, Where
from monitor.config.horizon import EQUATIONS_HORIZON, UNITS, unit_named_in
from monitor.config.omop import EquationInputs
from monitor.config.report import ReportOptions
from monitor.config.service import Address, NotifyUrls
from monitor.config.source import Columns, Group, Reading, Source
from monitor.config.types import (
    AnyCase,
    Day,
    Duration,
    Name,
    Score,
    Section,
    Several,
    Zone,
    suggest,
)
from monitor.stats.scale import Scale
from monitor.windows import Unit, Window

MAX_GROUPS = 20
MAX_CUTOFFS = 50


class OperatingPoint(Section):
    value: Score
    since: Day = Field(date.min, alias="from")

    @model_validator(mode="before")
    @classmethod
    def _bare_value(cls, given: Any) -> Any:
        return given if isinstance(given, dict | OperatingPoint) else {"value": given}


class Study(Section):
    """All that `analyze` needs. Validate it with a context: a dict, with or without `folder`."""

    name: Name
    source: Source | None = None  # None for a DataFrame
    columns: Columns = Columns()
    events: Events = Events()
    pce: EquationInputs | None = None
    reading: Reading = Reading()
    scale: AnyCase[Scale] = Scale.PROBABILITY
    timezone: Zone = ZoneInfo("UTC")
    groups: Several[Group] = Field((), max_length=MAX_GROUPS)
    characteristics: Several[Name] = Field((), max_length=50)
    follow_up: Duration = timedelta(0)
    outcome_follow_up: Duration | None = None
    # In the unit of `outcome_time`; see `risk_horizon`.
    outcome_horizon: float | None = Field(None, ge=1e-6, le=1e12)
    data_through: Day | None = None
    operating_point: Several[OperatingPoint] = Field((), max_length=MAX_CUTOFFS)
    guidelines: Several[Score] = Field((), max_length=MAX_CUTOFFS)
    split: Day | None = None  # compare before and after this day
    min_cell_size: int = Field(11, ge=1, le=1000)
    alarms: Alarms = Alarms()
    report: ReportOptions = ReportOptions()

    @model_validator(mode="before")
    @classmethod
    def _defaults_from_source(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        if info.context is not None:
            # Scores in nested sections are read on this model's scale.
            typed = str(given.get("scale")).strip().lower()
            info.context["scale"] = Scale(typed) if typed in list(Scale) else Scale.PROBABILITY
        if isinstance(given.get("source"), dict) and given["source"].get("cohort"):
            return {"follow_up": "180d", **given}
        return given

    @field_validator("operating_point")
    @classmethod
    def _in_date_order(cls, points: tuple[OperatingPoint, ...]) -> tuple[OperatingPoint, ...]:
        ordered = tuple(sorted(points, key=lambda point: point.since))
        if any(a.since == b.since for a, b in pairwise(ordered)):
            raise ValueError(
                "Two operating points begin on the same day. Date each one, like "
                "{from: 2022-01-01, value: 7.5%}, or list other cut-offs under `guidelines`."
            )
        return ordered

    @field_validator("name")
    @classmethod
    def _can_be_in_a_link(cls, name: str) -> str:
        if not name.strip(". "):
            raise ValueError("A model's name needs a letter or a digit.")
        return name

    @field_validator("data_through")
    @classmethod
    def _not_in_the_future(cls, day: date) -> date:
        # Allow a day for time zones, and one because `data_through` is exclusive.
        if day > datetime.now(UTC).date() + timedelta(days=2):
            raise ValueError(f"{day} is in the future. Give the day after the extract's last day.")
        return day

    @field_validator("groups")
    @classmethod
    def _distinct(cls, groups: tuple[Group, ...], info: ValidationInfo) -> tuple[Group, ...]:
        if (source := info.data.get("source")) and source.cohort:
            # A cohort's clinicians are always compared, under pseudonyms; a level would name them.
            groups = tuple(group for group in groups if str(group.column).lower() != "clinician")
        names = [group.name for group in groups]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'"{twice[0]}" is listed twice. Drop one, or give it another `name`.')
        return groups

    @model_validator(mode="after")
    def _has_required_columns(self) -> Self:
        columns = self.columns
        people = {name.casefold() for name in (columns.clinician, columns.patient) if name}
        people |= {"clinician", "person_id"} if self.is_cohort else set()
        named = [name for group in self.groups for name in (group.column, *group.combine) if name]
        if clash := [name for name in [*named, *self.characteristics] if name.casefold() in people]:
            raise ValueError(
                f'"{clash[0]}" identifies people, and its levels would be published. '
                "Drop it from `groups` and `characteristics`."
            )
        if (self.is_cohort or self.pce) and self.scale is Scale.POINTS:
            raise ValueError("The Pooled Cohort Equations give a risk. Drop `scale: points`.")
        if self.is_cohort:
            if self.pce or "columns" in self.model_fields_set:
                raise ValueError("A cohort supplies its own columns. Drop `columns` and `pce`.")
            return self
        if (columns.score is None) == (self.pce is None):
            raise ValueError("Give `columns.score`, or `pce` to compute the score; one of them.")
        if sum(map(bool, (columns.treated, columns.treated_at, self.events.treatment))) != 1:
            raise ValueError(
                "Give `columns.treated` (a flag) or `columns.treated_at`; one of them. "
                "If treatments are in a table of their own, give `events.treatment` instead."
            )
        if not columns.treated and not (columns.time and "follow_up" in self.model_fields_set):
            key = "treated_at" if columns.treated_at else "events.treatment"
            raise ValueError(
                f"`{key}` needs `time` and `follow_up`: how long after the score a "
                "treatment still counts, like `follow_up: 180d`."
            )
        if columns.outcome_time and not columns.outcome:
            raise ValueError("`outcome_time` needs `outcome`, to tell events from censoring.")
        return self

    @model_validator(mode="after")
    def _events_can_be_joined(self) -> Self:
        is_database = self.source is not None and self.source.url is not None
        for kind, events in self.events.given():
            if self.is_cohort:
                raise ValueError("A cohort finds its own treatments and outcomes. Drop `events`.")
            if not (self.columns.patient and self.columns.time):
                raise ValueError(
                    "`events` needs `columns.patient` and `columns.time`, to match them to scores."
                )
            if (events.file is None) != is_database:
                place = "`table` or `query`, on the same database" if is_database else "`file`"
                raise ValueError(
                    f"events.{kind}: Events are joined where the scores are. Give {place}."
                )
        if self.events.outcome and self.columns.outcome:
            raise ValueError("Give `columns.outcome` or `events.outcome`; one of them.")
        if self.events.outcome and not self.outcome_follow_up:
            raise ValueError(
                "`events.outcome` needs `outcome_follow_up`: how long after the score an outcome "
                "still counts, like `outcome_follow_up: 48h`."
            )
        return self

    @model_validator(mode="after")
    def _horizon_has_times(self) -> Self:
        if self.outcome_horizon and not (self.columns.outcome_time or self.is_cohort):
            raise ValueError(
                "`outcome_horizon` needs `columns.outcome_time`: the time to the outcome, or to "
                "the end of follow-up. Name that column, or drop the horizon."
            )
        return self

    @model_validator(mode="after")
    def _a_stream_has_its_columns(self) -> Self:
        if self.columns.version and not self.columns.time:
            raise ValueError("`columns.version` needs `columns.time`, to tell which came first.")
        if not self.is_stream:
            return self
        if not (self.columns.patient and self.columns.time and self.treatment_is_dated):
            raise ValueError(
                "`repeats: stream` needs to know which scores came before treatment. Give "
                "`columns.patient` (the stay), `columns.time`, and `columns.treated_at` or "
                "`events.treatment`."
            )
        if self.columns.outcome_time:
            raise ValueError("A stream has no `outcome_time`. Date outcomes with `events.outcome`.")
        return self

    @model_validator(mode="after")
    def _side_by_side_is_a_group(self) -> Self:
        chosen, names = self.report.side_by_side, [group.name for group in self.groups]
        if chosen and chosen not in names:
            way_out = suggest(chosen, names) if names else "List it under `groups`."
            raise ValueError(f'report.side_by_side: "{chosen}" is not a group. {way_out}')
        return self

    @property
    def is_cohort(self) -> bool:
        return self.source is not None and self.source.cohort is not None

    @property
    def is_stream(self) -> bool:
        return self.reading.repeats == "stream"

    @property
    def stay_length(self) -> timedelta:
        """For how long after a patient's first score later ones count. Follow-up comes on top."""
        return self.reading.max_stay if self.is_stream else timedelta(0)

    @property
    def kept_rows(self) -> Where:
        return self.source.where if self.source else {}

    @property
    def treatment_is_dated(self) -> bool:
        return self.columns.treated is None

    @property
    def has_binary_outcome(self) -> bool:
        return bool(self.columns.outcome or self.events.outcome)

    @property
    def cutoffs(self) -> tuple[float, ...]:
        """The scores that are bin edges."""
        return tuple(sorted({*self.guidelines, *(point.value for point in self.operating_point)}))

    @property
    def early_look(self) -> timedelta | None:
        """The short horizon, where treatment is dated and the follow-up is longer."""
        dated, horizon = self.treatment_is_dated and not self.is_stream, self.alarms.early_look
        return horizon if dated and timedelta(0) < horizon < self.follow_up else None

    @property
    def outcome_time_unit(self) -> str | None:
        return "days" if self.is_cohort else unit_named_in(self.columns.outcome_time or "")

    @property
    def risk_horizon(self) -> float | None:
        """The follow-up time at which outcomes are counted: as given, or else as implied."""
        unit = self.outcome_time_unit
        if self.outcome_horizon or unit is None:
            return self.outcome_horizon
        if self.is_cohort or self.pce:
            return EQUATIONS_HORIZON.get(unit)
        return self.outcome_follow_up / UNITS[unit] if self.outcome_follow_up else None

    def operating_point_on(self, day: date) -> float | None:
        in_force = [point.value for point in self.operating_point if point.since <= day]
        return in_force[-1] if in_force else None

    def operating_points_in(self, span: Window) -> list[float]:
        """Those in force on any of its days, lowest first."""
        begun = [point for point in self.operating_point if point.since < span.end]
        before = sum(point.since <= span.start for point in begun)
        return sorted({point.value for point in begun[max(before - 1, 0) :]})


class Baseline(Section):
    start: Day
    end: Day

    @property
    def span(self) -> Window:
        return Window(self.start, self.end)


def _cron(expression: str) -> str:
    try:
        next(CronSim(expression, datetime(2000, 1, 1, tzinfo=UTC)))
    except CronSimError, StopIteration:
        raise ValueError(
            f'"{expression}" is not a cron schedule. Give minute, hour, day, month and weekday, '
            'like "0 6 * * *".'
        ) from None
    return expression


class PythonStudy(Study):
    """A study given in Python, whose errors name keywords and not options."""

    where: Where = Field({}, max_length=20)  # here, since a DataFrame has no `source`

    @property
    def kept_rows(self) -> Where:
        return self.where


class Model(Study):
    source: Source
    window: AnyCase[Unit] = Unit.MONTH
    baseline: Baseline
    trailing: int | None = Field(None, ge=1)  # windows in the headline figure; else a year's
    recount: int = Field(2, ge=0, le=1000)  # closed windows that each cycle counts again
    recheck_every: Duration = timedelta(days=7)  # older windows too; 0 turns it off
    owners: Several[Address] = ()
    notify: NotifyUrls = ()
    schedule: Annotated[str, AfterValidator(_cron)] = "0 6 * * *"
    _typed: dict[str, Any] = PrivateAttr()

    @model_validator(mode="wrap")
    @classmethod
    def _keep_as_typed(cls, given: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        model = handler(given)
        if isinstance(given, dict):
            # Each URL under `notify` is a secret, and no result depends on them.
            model._typed = {key: value for key, value in given.items() if key != "notify"}
        return model

    @property
    def trailing_windows(self) -> int:
        return self.trailing or self.window.per_year

    @property
    def stalled_after(self) -> timedelta | None:
        """How far the data may lag the clock. None if by any amount."""
        given = self.alarms.stalled_after
        if self.data_through is not None or given == timedelta(0):
            return None
        return given or timedelta(max(7, 365 * 3 // 2 // self.window.per_year))

    def next_firing(self, after: datetime) -> datetime:
        firings = CronSim(self.schedule, after.astimezone(self.timezone))
        # In the hour that repeats when clocks go back, the first time offered may have passed.
        return next(at for firing in firings if (at := firing.astimezone(UTC)) > after)

    @property
    def as_typed(self) -> dict[str, Any]:
        """The settings as they were given, which validate again. The source's hold secrets."""
        return self._typed

    @model_validator(mode="after")
    def _can_be_windowed(self) -> Self:
        if self.columns.time is None and not self.is_cohort:
            raise ValueError("Give `columns.time`: the column that says when each score was made.")
        first_end = self.window.edge_after(self.baseline.start)
        if self.baseline.end < first_end:
            raise ValueError(
                f"The baseline holds no whole {self.window}. Its `end` is exclusive: "
                f"set it to {first_end} or later."
            )
        if self.split:
            self.check_split(self.split)
        return self

    def check_split(self, split: date) -> None:
        """Stored windows can be added up, but not divided."""
        for window in self.window.windows(self.baseline.start, split):
            if window.start < split < window.end:
                raise ValueError(
                    f"The split {split} falls inside a {self.window}. "
                    f"Use {window.start} or {window.end}."
                )
