"""Where a model's decisions are, and how their columns are read."""

from datetime import timedelta
from typing import Any, Literal, Self

from pydantic import Field, SecretStr, model_validator

from monitor.config.cohort import CohortRules
from monitor.config.values import AnyCase, Duration, Location, Name, Section, Several


class Source(Section):
    file: Location | None = None
    url: SecretStr | None = None
    table: Name | None = None
    query: str | None = None
    cohort: Literal["omop-statin"] | None = None
    cdm_schema: Name | None = Field(None, alias="schema")
    rules: CohortRules = CohortRules()
    timeout: Duration = timedelta(minutes=30)

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        parts = sum(part is not None for part in (self.table, self.query, self.cohort))
        if (self.file is None) == (self.url is None) or parts != (self.url is not None):
            raise ValueError(
                "Give `file` alone, or `url` with one of `table`, `query` or `cohort`."
            )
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


class Reading(Section):
    """Settles what the data leaves ambiguous."""

    repeats: AnyCase[Literal["first", "last", "highest"]] = "first"


class Group(Section):
    """Subgroups from a column, from cut points on a number, or from a combination of columns."""

    name: Name
    column: Name | None = None
    cuts: Several[float] = ()
    combine: Several[Name] = ()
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
