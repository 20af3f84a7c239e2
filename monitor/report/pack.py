"""The committee pack: one printable report over all models, and the mail that carries it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from email.message import EmailMessage
from importlib.metadata import version

from markupsafe import Markup

from monitor.report import filters
from monitor.report.html import inline_figures
from monitor.report.templating import render
from monitor.views.pack import PackModel
from monitor.windows import Window


@dataclass(frozen=True)
class _Section:
    part: PackModel  # without its view
    is_flag_followed: str
    html: Markup


@dataclass(frozen=True)
class Pack:
    html: str
    text: str  # its summary


def render_pack(models: Iterable[PackModel], period: Window, now: datetime) -> Pack:
    """Each model is rendered as it comes, so that only one model's counts are in memory."""
    sections = sorted(map(_section, models), key=lambda section: section.part.overview.urgency)
    overviews = [section.part.overview for section in sections]
    context = {
        "sections": sections,
        "models": overviews,
        "counts": Counter(overview.standing for overview in overviews),
        "period": period,
        "now": now,
        "version": version("threshold-monitor"),
    }
    return Pack(render("pack.html.j2", **context), render("pack.txt.j2", **context))


def pack_mail(pack: Pack, period: Window, address: str | None) -> EmailMessage:
    message = EmailMessage()
    message["Subject"] = f"Model monitoring pack: {filters.span(period)}"
    link = f"It is also at {address}\n" if address else ""
    message.set_content(pack.text + f"\nThe pack is attached.\n{link}", cte="quoted-printable")
    name = f"pack-{period.start}-to-{period.last_day}.html"
    message.add_attachment(pack.html, subtype="html", filename=name, cte="base64")
    return message


def _section(part: PackModel) -> _Section:
    model, view = part.overview, part.view
    about = {"view": view, "scale": view.scale if view else None, "zone": model.zone}
    figures = inline_figures(view) if view else {}
    html = render("pack_model.html.j2", pack=part, model=model, now=model.now, **about, **figures)
    return _Section(replace(part, view=None), render("pack_flag.txt.j2", **about), Markup(html))
