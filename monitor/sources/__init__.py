"""Files, DataFrames and databases in; tallies and counts of unusable rows out.

A count passes through four stages, which `counting` strings together:

- `opening` gives a `Relation`: `files` and `frames` on `embedded` DuckDB, or a `database`.
- `decisions` cleans its rows in SQL, with `numbers`, `flags` and `times`.
- `plan` says what is grouped by what, and `statements` how each engine is asked.
- `cells` holds the answer; `ledger`, `assembly` and `horizon` read it, and `checks` vets it.
"""

from monitor.sources.counting import count
from monitor.sources.proposal import Proposal, propose
from monitor.sources.request import Request
from monitor.sources.review import Review, review_rows

__all__ = ["Proposal", "Request", "Review", "count", "propose", "review_rows"]
