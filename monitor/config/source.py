"""Where a model's decisions are, and how their columns are read."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from monitor.config.events import Where
from monitor.config.omop import CohortRules
from monitor.config.types import (
    AnyCase,
    DatabaseUrl,
    Duration,
    FlagWords,
    Location,
    Name,
    Section,
    Several,
)


class Source(Section):
    file: Location | None = None
    sheet: Name | None = None
    url: DatabaseUrl | None = None
    table: Name | None = None
    query: str | None = None
    where: Where = Field({}, max_length=20)
    cohort: Literal["omop-statin"] | None = None
    cdm_schema: Name | None = Field(None, alias="schema")
    rules: CohortRules = CohortRules()
    connections: int = Field(2, ge=1, le=32)  # for a cohort on PostgreSQL
    timeout: Duration = Field(timedelta(minutes=30), gt=timedelta(0), le=timedelta(days=7))

    @model_validator(mode="after")
    def _exactly_one_source(self) -> Self:
        parts = sum(part is not None for part in (self.table, self.query, self.cohort))
        if (self.file is None) == (self.url is None) or parts != (self.url is not None):
            raise ValueError(
                "Give `file` alone, or `url` with one of `table`, `query` or `cohort`."
            )
        if self.cohort and self.where:
            raise ValueError("A cohort picks its own rows. Drop `where`.")
        return self


class Columns(Section):
    time: Name | None = None
    score: Name | None = None
    treated: Name | None = None
    treated_at: Name | None = None
    outcome: Name | None = None
    outcome_time: Name | None = None  # time to the outcome or to censoring, in any unit
    clinician: Name | None = None
    patient: Name | None = None
    version: Name | None = None  # of the model


DateOrder = Literal["day-first", "month-first", "year-first"]
DecimalMark = Literal["point", "comma"]


class Reading(Section):
    """Settles what the data leaves ambiguous."""

    repeats: AnyCase[Literal["first", "last", "highest", "stream"]] = "first"
    max_stay: Duration = Field(timedelta(days=14), gt=timedelta(0))  # a stream is followed so long
    run_in: Duration | None = None  # else as long as the gaps between a patient's visits need
    date_order: AnyCase[DateOrder] | None = None
    decimal_mark: AnyCase[DecimalMark] | None = None
    treated_values: FlagWords = ()
    untreated_values: FlagWords = ()
    outcome_values: FlagWords = ()
    no_outcome_values: FlagWords = ()
    missing_values: FlagWords = ()  # each a code, or `column=code`
    placeholder_treatment: AnyCase[Literal["rejected", "untreated"]] = "rejected"
    small_percentages: bool = False  # with `scale: percent`, every score may be 1% or less

    @model_validator(mode="after")
    def _one_meaning_each(self) -> Self:
        for yes, no in (("treated", "untreated"), ("outcome", "no_outcome")):
            if both := {*getattr(self, f"{yes}_values")} & {*getattr(self, f"{no}_values")}:
                raise ValueError(
                    f'"{min(both) or "blank"}" is in both `{yes}_values` and `{no}_values`. '
                    "List it once."
                )
        return self


class Group(Section):
    """Subgroups from a column, from cut points on a number, or from a combination of columns."""

    name: Name
    column: Name | None = None
    cuts: Several[Annotated[float, Field(allow_inf_nan=False)]] = Field((), max_length=100)
    combine: Several[Name] = Field((), max_length=5)  # columns, or other groups by name
    reference: str | None = None  # the level that others are compared with; else the largest

    @model_validator(mode="before")
    @classmethod
    def _named_after_its_column(cls, given: Any) -> Any:
        given = given if isinstance(given, dict | Group) else {"column": given}
        if isinstance(given, dict) and "column" in given:
            return {"name": given["column"], **given}
        return given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.column is None) == (not self.combine) or (self.cuts and self.combine):
            raise ValueError("Give `column`, with or without `cuts`; or `name` and `combine`.")
        if self.name == "all":
            raise ValueError('"all" stands for everyone. Give this group another `name`.')
        return self
