"""One line for each event: JSON for a collector, plain text at a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime
from pathlib import Path
from traceback import walk_tb

from monitor.errors import MonitorError, describe

_logger = logging.getLogger("monitor")


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    _logger.log(level, event, extra={"fields": fields})


def log_failure(event: str, error: BaseException, **fields: object) -> None:
    log(event, logging.ERROR, **fields, **_about(error))


def _about(error: BaseException) -> dict[str, str]:
    """For a bug, where it happened: its message and its locals may hold a row or a password."""
    if isinstance(error, MonitorError):
        return {"error": describe(error)}
    places = [
        f"{'/'.join(Path(frame.f_code.co_filename).parts[-2:])}:{line}"
        for frame, line in walk_tb(error.__traceback__)
    ]
    return {"error": describe(error), "where": " > ".join(places)}


class _Lines(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        # A library's message may quote anything, so only its place is kept.
        event, fields = "library_message", {"where": f"{record.name}:{record.lineno}"}
        if hasattr(record, "fields"):
            event, fields = record.msg, record.fields
        if record.exc_info and record.exc_info[1]:
            fields = {**fields, **_about(record.exc_info[1])}
        if self.as_json:
            line = {"time": time, "level": record.levelname.lower(), "event": event, **fields}
            return json.dumps(line, default=str)
        pairs = (f"{key}={json.dumps(value, default=str)}" for key, value in fields.items())
        return " ".join([f"{time[:19]}Z", f"{record.levelname:7}", event, *pairs])


def configure(style: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(not sys.stderr.isatty() if style == "auto" else style == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _logger.setLevel(logging.INFO)
