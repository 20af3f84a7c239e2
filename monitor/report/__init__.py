"""Findings as sentences, figures, HTML and mail. The wording lives in `templates/`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monitor.report.charts import figures as figures
    from monitor.report.document import render_report as render_report
    from monitor.report.message import render_mail as render_mail
    from monitor.report.pages import render_index as render_index
    from monitor.report.pages import render_model as render_model
    from monitor.report.view import View as View
    from monitor.report.view import headline_performance as headline_performance
    from monitor.report.wording import check_templates as check_templates

_HOMES = {
    "figures": "charts",
    "render_report": "document",
    "render_mail": "message",
    "render_index": "pages",
    "render_model": "pages",
    "View": "view",
    "headline_performance": "view",
    "check_templates": "wording",
}


def __getattr__(name: str) -> object:
    # The pages must load without the statistics, which take a second to import.
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
