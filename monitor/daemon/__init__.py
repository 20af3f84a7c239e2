"""`serve`: cycles on their schedules, mail, metrics and pages, until it is told to stop."""

from monitor.daemon.service import serve

__all__ = ["serve"]
