"""The CDM tables that the cohort reads, as a warehouse really has them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Date,
    DateTime,
    FromClause,
    Integer,
    Numeric,
    String,
    cast,
    column,
    false,
    inspect,
    null,
    select,
    table,
    type_coerce,
)
from sqlalchemy.types import TypeEngine

from monitor.sources.engines.base import Engine
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.functions import UnlessBlank
from monitor.sources.messages import ErrorContext
from monitor.sources.readers.database import not_granted
from monitor.sources.readers.sharding import InShard

# The same in CDM 5.3 and 5.4. What ends in "?" may be absent, and then reads as empty.
_READ = {
    "person": "person_id gender_concept_id year_of_birth month_of_birth? day_of_birth? "
    "birth_datetime? race_concept_id ethnicity_concept_id?",
    "observation_period": "person_id observation_period_start_date observation_period_end_date",
    "measurement": "person_id measurement_concept_id measurement_date measurement_datetime? "
    "value_as_number unit_concept_id? provider_id? visit_occurrence_id?",
    "drug_exposure": "person_id drug_concept_id drug_exposure_start_date "
    "drug_exposure_end_date? drug_source_value?",
    "condition_occurrence": "person_id condition_concept_id condition_start_date",
    "observation": "person_id observation_concept_id observation_date value_as_concept_id?",
    "procedure_occurrence?": "person_id procedure_concept_id procedure_date",
    "death?": "person_id death_date cause_concept_id?",
    "visit_occurrence?": "visit_occurrence_id visit_concept_id provider_id? care_site_id?",
    "provider?": "provider_id specialty_concept_id? care_site_id?",
    "concept?": "concept_id concept_name",
    "concept_ancestor": "ancestor_concept_id descendant_concept_id",
}
_OFTEN_EMPTY = ("value_as_number", "observation_period_end_date", "year_of_birth")  # though needed
_TYPE_BY_ENDING: dict[str, type[TypeEngine[Any]]] = {
    "date": Date,
    "datetime": DateTime,
    "number": Numeric,
    "name": String,
    "value": String,
}


class _Found(NamedTuple):
    spelling: str
    type_code: Any


@dataclass(frozen=True)
class Cdm:
    """Each table under its standard name, with just the columns that are read."""

    sql: Engine
    tables: dict[str, FromClause]
    absent: tuple[str, ...] = ()
    can_shard: bool = False

    def __getitem__(self, name: str) -> FromClause:
        return self.tables[name]


def find_tables(
    sql: Engine,
    connection: Connection,
    schema: str | None,
    vocabulary_schema: str | None,
    errors: ErrorContext,
) -> Cdm:
    inspector = inspect(connection)
    if sql.matches_names:
        known = inspector.get_schema_names()
        schema, vocabulary_schema = _as_spelt(schema, known), _as_spelt(vocabulary_schema, known)
    tables, absent, missing, denied, id_types = {}, [], [], [], set()
    for marked, ref in _READ.items():
        name = marked.removesuffix("?")
        place = vocabulary_schema or schema if name.startswith("concept") else schema
        spelling = next((s for s in (name, name.upper()) if inspector.has_table(s, place)), None)
        shown = f"{place}.{name}" if place else name
        found = {}
        if spelling:
            wanted = ref.replace("?", "").split()
            listed = sql.columns(connection, [*filter(None, [place]), spelling])
            is_granted = {column: may for column, may in listed.items() if column.lower() in wanted}
            denied += [f"{shown}.{column}" for column, may in is_granted.items() if not may]
            found = _typed(connection, table(spelling, schema=place), is_granted)
            lacking = [c for c in ref.split() if not c.endswith("?") and c not in found]
            missing += [f"{shown}.{lacked}" for lacked in lacking]
        elif marked.endswith("?"):
            absent.append(name)
        else:
            missing.append(shown)
        rows = table(spelling, schema=place) if spelling else None
        tables[name] = _view(sql, name, rows, found, ref.split())
        if "person_id" in tables[name].c and "person_id" in found:
            id_types.add(found["person_id"].type_code)
    if denied:
        raise not_granted(denied, errors)
    if missing:
        raise errors.error(
            "source",
            f"The OMOP CDM lacks {', '.join(missing)}. Set `schema` to the schema that holds "
            "`person`; if the vocabulary sits in another, set `rules.vocabulary_schema`.",
        )
    can_shard = sql.can_shard and set(map(sql.column_type, id_types)) <= {ColumnType.INTEGER}
    if can_shard:
        tables = {name: _in_shard(name, view) for name, view in tables.items()}
    return Cdm(sql, tables, tuple(absent), can_shard)


def _as_spelt(typed: str | None, known: list[str]) -> str | None:
    alike = [name for name in known if typed and name.casefold() == typed.casefold()]
    return alike[0] if len(alike) == 1 else typed


def _typed(
    connection: Connection, rows: FromClause, is_granted: dict[str, bool]
) -> dict[str, _Found]:
    """By their names in lower case."""
    if not (names := [name for name, may in is_granted.items() if may]):
        return {}
    columns: list[ColumnElement[Any]] = [column(name) for name in names]
    result = connection.execute(select(*columns).select_from(rows).where(false()))
    described = result.cursor.description
    result.all()
    return {one[0].lower(): _Found(one[0], one[1]) for one in described}


def _in_shard(name: str, view: FromClause) -> FromClause:
    if "person_id" not in view.c:
        return view
    return select(view).where(InShard(view.c.person_id)).subquery(name)


def _view(
    sql: Engine, name: str, rows: FromClause | None, found: dict[str, _Found], ref: list[str]
) -> FromClause:
    def read(marked: str) -> ColumnElement[Any]:
        field = marked.removesuffix("?")
        kind = _TYPE_BY_ENDING.get(field.rpartition("_")[2], BigInteger)
        if field not in found:
            return cast(null(), kind).label(field)
        if kind is BigInteger and found[field].type_code in sql.int32_codes:
            kind = Integer
        value: ColumnElement[Any] = column(found[field].spelling, kind)
        if marked != field or field in _OFTEN_EMPTY:
            value = type_coerce(UnlessBlank(value), kind)
        return value.label(field)

    query = select(*map(read, ref))
    return (query.where(false()) if rows is None else query.select_from(rows)).subquery(name)
