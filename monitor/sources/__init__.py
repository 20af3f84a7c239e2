"""Files, DataFrames and databases in; tallies and counts of unusable rows out."""

from monitor.sources.counting import count
from monitor.sources.request import Request

__all__ = ["Request", "count"]
