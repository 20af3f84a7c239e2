"""Learn the risk at which clinicians really treat. This is the API for notebooks and scripts."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from os import PathLike
from pathlib import Path
from typing import Any

lazy import pandas as pd

from monitor.errors import MonitorError
lazy from monitor.config.load import load_config
lazy from monitor.config.model import PythonStudy
lazy from monitor.config.types import parse_day
lazy from monitor.pipeline.analyze import analyze_study, study_of
lazy from monitor.pipeline.history import stored_results
lazy from monitor.pipeline.results import Results
lazy from monitor.store import Store

__all__ = ["MonitorError", "analyze", "history"]
__version__ = "0.1.0"


def analyze(
    data: pd.DataFrame | str | PathLike[str],
    score: str | None = None,
    treated: str | None = None,
    *,
    time: str | None = None,
    split: date | str | None = None,
    groups: Sequence[str | Mapping[str, Any]] | str = (),
    scale: str = "probability",
    operating_point: float | str | None = None,
    guidelines: Sequence[float | str] = (),
    outcome: str | None = None,
    **settings: Any,
) -> Results:
    """Learn the thresholds in a DataFrame or file, given the names of its columns.

    Further keywords are a model's settings, or those in its `columns` and `reading`:
    `treated_at="started", follow_up="180d", clinician="doctor", date_order="day-first"`.
    In `events`, a `table` may be a DataFrame.
    """
    if isinstance(data, pd.DataFrame):
        frame, file = data, None
    elif isinstance(data, str | PathLike):
        frame, file = None, Path(data)
    else:
        raise MonitorError(f"Give a pandas DataFrame or a path, not a {type(data).__name__}.")
    given = {
        "score": score,
        "treated": treated,
        "time": time,
        "outcome": outcome,
        "split": split,
        "groups": [groups] if isinstance(groups, str) else groups,
        "scale": scale,
        "operating_point": operating_point,
        "guidelines": guidelines,
    }
    settings["events"], event_frames = _without_frames(settings.get("events"))
    study = study_of(file, given | settings, kind=PythonStudy)
    return analyze_study(study, frame, datetime.now(UTC), event_frames)


def _without_frames(events: Any) -> tuple[Any, dict[str, pd.DataFrame]]:
    """The `events` setting with a name in place of each DataFrame, and those DataFrames."""
    if not isinstance(events, Mapping):
        return events, {}
    named, frames = dict(events), {}
    for kind, source in events.items():
        for key, value in source.items() if isinstance(source, Mapping) else ():
            if key in ("table", "file") and isinstance(value, pd.DataFrame):
                frames[kind], named[kind] = value, {**source, key: None, "file": "a DataFrame"}
    return named, frames


def history(
    config: str | PathLike[str],
    model: str | None = None,
    *,
    split: date | str | None = None,
    result: int | None = None,
) -> Results:
    """A monitored model's closed windows, from its store; with `result`, as they stood then."""
    try:
        day = None if split is None else parse_day(split)
    except ValueError as error:
        raise MonitorError(f"split: {error}") from None
    settings = load_config(Path(config))
    with Store.open(settings.store.get_secret_value(), create=False) as store:
        return stored_results(store, settings.only(model), datetime.now(UTC), result, day)
