"""A DataFrame's columns, in types that DuckDB reads quickly and exactly."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from monitor.sources.columns import ColumnRef
from monitor.sources.readers.duckdb_session import DuckDbRelation
from monitor.sources.readers.relation import find

_FEW_VALUES = 1000


def attach_frame(relation: DuckDbRelation, frame: pd.DataFrame, refs: Sequence[ColumnRef]) -> None:
    indexes = [name for name in frame.index.names if isinstance(name, str) and name not in frame]
    names = [str(name) for name in (*frame.columns, *indexes)]
    for ref in refs:  # a join can leave the same column twice
        first, *others = [n for n in range(frame.shape[1]) if names[n] == ref.name] or [0]
        for other in others:
            if frame.iloc[:, other].equals(frame.iloc[:, first]):
                names[other] = ""
    positions = [find(one, names, relation.errors, "The DataFrame") for one in refs]

    def series(position: int) -> pd.Series:
        if position < frame.shape[1]:
            return frame.iloc[:, position].reset_index(drop=True)
        return pd.Series(frame.index.get_level_values(indexes[position - frame.shape[1]]))

    columns = {f"p{position}": _for_duckdb(series(position)) for position in set(positions)}
    registered = f"{relation.name}_frame"
    relation.connection.register(registered, pd.DataFrame(columns, copy=False))
    selected = ", ".join(f"p{position} AS c{n}" for n, position in enumerate(positions))
    relation.attach(f"SELECT {selected} FROM {registered}", refs)


def _for_duckdb(values: pd.Series) -> pd.Series:
    """A contiguous column: DuckDB repacks a strided one with a call that NumPy deprecates."""
    dtype = values.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return pd.Series(pd.PeriodIndex(values).to_timestamp())
    if dtype.kind == "M" and not isinstance(dtype, pd.ArrowDtype):
        return (values if values.dt.tz is None else values.dt.tz_convert("UTC")).copy()
    if dtype.kind == "m":
        return pd.Series(pd.TimedeltaIndex(values).total_seconds() / 86_400)
    if dtype.kind in "biuf":
        if isinstance(dtype, np.dtype) and dtype != np.float16:
            return pd.Series(np.ascontiguousarray(values, dtype.newbyteorder("=")), copy=False)
        nullable = {"b": "boolean", "i": "Int64", "u": "UInt64"}.get(dtype.kind)
        plain = nullable or ("float32" if "32" in str(dtype) else "float64")
        return values.astype(plain).copy()  # type: ignore[call-overload,no-any-return]
    if isinstance(dtype, pd.StringDtype) and values[: _FEW_VALUES * 2].nunique() > _FEW_VALUES:
        return values
    return _as_categories(values)


def _as_categories(values: pd.Series) -> pd.Series:
    """Whatever else a column holds is read as text, each distinct value converted once."""
    try:
        codes, distinct = pd.factorize(np.asarray(values) if values.dtype == "str" else values)
    except TypeError:  # lists, say
        codes, distinct = pd.factorize(values.astype(str))
    texts = np.array([*map(_text, distinct.tolist()), None], dtype=object)
    text_codes, names = pd.factorize(texts)
    categories = pd.Index(names if len(names) else [""], dtype=object)
    return pd.Series(pd.Categorical.from_codes(text_codes[codes], categories, validate=False))


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)
