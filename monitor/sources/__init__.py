"""Files, DataFrames and databases in; tallies and counts of unusable rows out."""

from monitor.sources.counting import count
from monitor.sources.proposal import Proposal, propose
from monitor.sources.request import Request
from monitor.sources.review import Review, review_rows

__all__ = ["Proposal", "Request", "Review", "count", "propose", "review_rows"]
