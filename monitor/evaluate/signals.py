"""Every monitoring test, run over a model's record."""

from collections.abc import Callable, Mapping

from monitor.evaluate.record import Record
from monitor.evaluate.signal import Kind, Signals
from monitor.stats.forms import Form
from monitor.windows import Window


def signals(record: Record, form_for: Callable[[Window], Form]) -> Signals:
    return Signals()


def faulted_windows(record: Record) -> Mapping[Window, Kind]:
    return {}
