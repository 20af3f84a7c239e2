"""The one place that decides which numbers may be shown. None always means "suppressed"."""

from monitor.disclosure.bins import has_edge
from monitor.disclosure.rule import SUPPRESSED, Disclosure, ShownCutoff, ShownDifference, ShownFit

__all__ = ["SUPPRESSED", "Disclosure", "ShownCutoff", "ShownDifference", "ShownFit", "has_edge"]
