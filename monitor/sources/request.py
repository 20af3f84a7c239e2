"""What the pipeline asks of a source."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from threading import Event
from typing import TYPE_CHECKING

from monitor.config.model import Study
from monitor.counts import Level
from monitor.windows import Window

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Request:
    study: Study
    windows: Sequence[Window]  # consecutive; `date.min` and `date.max` are open ends
    now: datetime  # aware; later days are the future and never move the horizon
    frame: "pd.DataFrame | None" = None  # in place of `study.source`
    pseudonym_key: bytes = b""
    known_levels: Sequence[Level] = ()  # spellings already in the store, which win
    cancelled: Event = field(default_factory=Event)

    @property
    def tomorrow(self) -> date:
        return self.now.astimezone(self.study.timezone).date() + timedelta(days=1)
