"""The daemon's pages, other than reports."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from monitor.config.model import Model
from monitor.links import Links
from monitor.report.templating import render
from monitor.views.overview import Overview
from monitor.views.record import Acceptance, AlertRecord, PastResult
from monitor.views.summary import Health, Provenance
from monitor.views.visit import MAX_COMMENT, Reply, Visit
from monitor.windows import Window

ANONYMOUS = Visit()


@dataclass(frozen=True)
class AlertText:
    """What the report says about an alert, in plain text."""

    title: str
    explanation: str
    action: str


def render_index(
    models: Sequence[Overview], visit: Visit = ANONYMOUS, pack: Health | None = None
) -> str:
    ordered = sorted(models, key=lambda model: model.urgency)
    counts = Counter(model.standing for model in ordered)
    return render("index.html.j2", models=ordered, counts=counts, visit=visit, pack=pack)


def render_model(model: Overview, results: Sequence[PastResult], visit: Visit = ANONYMOUS) -> str:
    reports = [
        (result.provenance, Overview(result.health, result.provenance.made_at, model.zone))
        for result in results
    ]
    return render(
        "model.html.j2", model=model, reports=reports, visit=visit, now=model.now, zone=model.zone
    )


def render_alert(
    model: Model,
    entry: AlertRecord,
    text: AlertText | None,
    result: int | None,
    reply: Reply,
    visit: Visit,
    now: datetime,
) -> str:
    """`result` is the last one in which an ended alert was open."""
    return render(
        "alert.html.j2",
        **_about(model, visit),
        entry=entry,
        text=text,
        last_result=result,
        reply=reply,
        may_answer=visit.may_answer(model),
        own_address=Links("").alert(model.name, entry.alert.id),
        max_comment=MAX_COMMENT,
        now=now,
    )


def render_acceptance(
    model: Model, number: int, plan: Acceptance | None, reply: Reply, visit: Visit
) -> str:
    return render("accept.html.j2", **_about(model, visit), number=number, plan=plan, reply=reply)


def render_message(title: str, text: str, visit: Visit, model: Model | None = None) -> str:
    about = _about(model, visit) if model else {"visit": visit}
    return render("message.html.j2", **about, title=title, text=text)


def with_top_bar(report: str, model: Model, earlier: Provenance | None, visit: Visit) -> str:
    """Added afterwards, so that one drawing serves every reader, whatever its templates."""
    bar = render("top.html.j2", **_about(model, visit), earlier=earlier)
    body = re.search(r"<body[^>]*>", report, re.I)
    start = body.end() if body else 0
    return report[:start] + bar + report[start:]


def with_pack_controls(pack: str, period: Window, visit: Visit) -> str:
    controls = render("pack_controls.html.j2", period=period, visit=visit)
    return pack.replace("<!-- controls -->", controls, 1)


def _about(model: Model, visit: Visit) -> dict[str, object]:
    return {"model_name": model.name, "scale": model.scale, "zone": model.timezone, "visit": visit}
