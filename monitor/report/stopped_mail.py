"""The mail that says monitoring has stopped. It needs no findings, so the daemon can write it."""

from collections.abc import Sequence
from datetime import datetime
from email.message import EmailMessage

from monitor.alerts import Event, Notice
from monitor.config.model import Model
from monitor.report.templating import render


def render_stopped(
    model: Model,
    since: datetime,
    last_success: datetime | None,
    error: str,
    notices: Sequence[Notice],
) -> EmailMessage:
    """Owners' templates are not used, since a broken one may be the very cause."""
    is_reminder = all(notice.event is Event.REMINDER for notice in notices)
    facts = {"name": model.name, "since": since, "last_success": last_success, "error": error}
    text = render("stopped.txt.j2", is_reminder=is_reminder, zone=model.timezone, **facts)
    message = EmailMessage()
    subject = f"[{model.name}] {'Still open: ' if is_reminder else ''}Monitoring has stopped"
    message["Subject"] = " ".join(subject.split()).replace("=?", "= ?")
    message.set_content(text, cte="quoted-printable")
    html = render("stopped.html.j2", paragraphs=text.split("\n\n"))
    message.add_alternative(html, subtype="html", cte="quoted-printable")
    return message
