"""The report as one self-contained HTML document."""

from base64 import b64encode
from collections.abc import Sequence

from monitor.alerts import Alert
from monitor.report.charts import Charts
from monitor.report.text import render_view
from monitor.views.model import View
from monitor.views.summary import Provenance


def render_report(view: View, provenance: Provenance, alerts: Sequence[Alert] = ()) -> str:
    return render_view(
        "report.html.j2", view, provenance=provenance, alerts=alerts, **inline_figures(view)
    )


def inline_figures(view: View) -> dict[str, object]:
    """What a template needs to show figures inside its own page."""
    charts = Charts(view)

    def picture(name: str) -> str:
        return "data:image/svg+xml;base64," + b64encode(charts.image(name, "svg")).decode()

    return {"charts": charts, "picture": picture}
