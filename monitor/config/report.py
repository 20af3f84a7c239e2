"""What a report shows, and how often it is mailed."""

from typing import Literal

from monitor.config.values import AnyCase, Section


class ReportOptions(Section):
    cadence: AnyCase[Literal["window", "month", "quarter", "year", "alerts"]] = "window"
    name_clinicians: bool = False
