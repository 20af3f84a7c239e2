"""What mail and webhooks say about answers, and where they link."""

import json
from datetime import UTC, datetime, timedelta
from html import escape
from threading import Thread
from types import SimpleNamespace

import pytest
import requests
from werkzeug import Request, Response
from werkzeug.serving import make_server

from monitor.errors import ConfigError
from monitor.report.filters import day
from tests.support.deployment import MODEL, OWNERS, Deployment
from tests.support.smtp import Smtp

SECRET = "hook-secret-marker"
PUBLIC = "http://localhost:9742/monitor"
ALERT = f"{PUBLIC}/models/{MODEL}/alerts/1"
MARKUP = "<!channel> <b>now</b> [here](http://localhost/x)"


@pytest.fixture
def hook():
    """A webhook on loopback, which answers with `status`."""
    hook = SimpleNamespace(status=200, received=[])

    @Request.application
    def receive(request):
        if hook.status == 200:
            hook.received.append(json.loads(request.data))
        return Response("ok", hook.status)

    server = make_server("127.0.0.1", 0, receive)
    Thread(target=server.serve_forever, daemon=True).start()
    hook.address = f"127.0.0.1:{server.port}"
    hook.url = f"json://{hook.address}/{SECRET}?list=a,b"
    yield hook
    server.shutdown()
    server.server_close()


def drifted(tmp_path, source, smtp=None, **model):
    deployment = Deployment(tmp_path, source, smtp, public_url=PUBLIC, models={MODEL: model})
    deployment.advance(6)
    return deployment


def bodies(message):
    return [message.get_body([kind]).get_content() for kind in ("plain", "html")]


def test_a_reminder_says_when_it_was_raised_and_that_nobody_answered(tmp_path, source, smtp):
    deployment, raised = drifted(tmp_path, source, smtp), datetime.now(UTC) - timedelta(days=31)
    deployment.run(raised)
    deployment.run()
    for body in bodies(smtp.to(OWNERS[0])[1]):
        assert f"Raised on {day(raised)}. Nobody has answered it." in body
        assert f"{ALERT}?token=" in body


def test_the_mail_after_an_answer_names_who_gave_it(tmp_path, source, smtp):
    deployment = drifted(tmp_path, source, smtp)
    deployment.run()
    for command, words in (("acknowledge", "Acknowledged"), ("accept", "new baseline")):
        deployment.command(command, "--by", "Dr Okafor", "--comment", MARKUP)
        deployment.advance()
        deployment.run()
        text, html = bodies(smtp.to(OWNERS[1])[-1])
        assert f"{words} by Dr Okafor" in text and f"{words} by Dr Okafor" in html
        assert MARKUP in text and escape(MARKUP) in html and "Nobody has" not in text


def test_an_owners_own_mail_templates_get_the_link(tmp_path, source, smtp):
    (tmp_path / "own").mkdir()
    for kind in ("txt", "html"):
        (tmp_path / f"own/mail.{kind}.j2").write_text("Our own words")
    drifted(tmp_path, source, smtp, report={"templates": "own"}).run()
    assert all(ALERT in body and "Our own" in body for body in bodies(smtp.to(OWNERS[0])[0]))


def test_with_sign_in_a_link_carries_no_token(tmp_path, source, smtp):
    oidc = {"issuer": "http://localhost:1", "client_id": "a", "client_secret": "long-enough"}
    deployment = drifted(tmp_path, source, smtp)
    deployment.settings["access"] = {"oidc": oidc}
    deployment.advance(0)
    deployment.run()
    assert all(ALERT in body and "token" not in body for body in bodies(smtp.to(OWNERS[0])[0]))


def test_a_webhook_gets_alerts_and_their_ends_but_no_routine_report(tmp_path, source, hook):
    deployment = drifted(tmp_path, source, notify=hook.url, owners=[])
    deployment.run()
    deployment.advance()
    deployment.run()
    deployment.command("accept", "--comment", "Agreed")
    deployment.run()
    raised, ended = hook.received
    assert (raised["title"], raised["type"]) == ("[statin] Practice has changed", "warning")
    assert f"\n{ALERT}\n" in raised["message"] and "token" not in raised["message"]
    assert ended["type"] == "info" and "Agreed" in ended["message"]


def test_a_webhook_says_what_the_mail_says(tmp_path, source, hook, smtp):
    drifted(tmp_path, source, smtp, notify=hook.url).run()
    mailed = bodies(smtp.to(OWNERS[0])[0])[0].splitlines()
    lines = hook.received[0]["message"].splitlines()
    assert len(lines) > 10 and [x for x in lines if x not in mailed and PUBLIC not in x] == []


def test_a_failing_webhook_is_retried_and_its_url_is_shown_nowhere(tmp_path, source, hook, caplog):
    hook.status = 503
    with Smtp(tmp_path) as smtp:
        deployment = drifted(tmp_path, source, smtp, notify=[hook.url])
        failed = deployment.command("run")
        assert failed.exit_code == 1 and "did not take the message" in failed.output
        assert len(smtp.accepted) == len(OWNERS)
        hook.status = 200
        outputs = [deployment.command(name).output for name in ("status", "resend", "run", "check")]
    assert len(hook.received) == 1
    logged = "".join(r.getMessage() for r in caplog.records if r.name != "werkzeug")
    assert SECRET not in failed.output + "".join(outputs) + logged
    assert not any(
        SECRET.encode() in file.read_bytes()
        for file in tmp_path.glob("state.db*")
        if file.is_file()
    )


@pytest.mark.parametrize(
    "url",
    [
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
        "workflows://localhost:443/flow/signature",
        "pagerduty://routing@key",
    ],
)
def test_each_service_gets_the_link_and_a_comment_as_text(tmp_path, source, hook, monkeypatch, url):
    # Their hosts are fixed, so each request is turned to the local webhook.
    send = requests.Session.request

    def locally(session, method, url, **options):
        return send(session, method, f"http://{hook.address}/", **options)

    monkeypatch.setattr(requests.Session, "request", locally)
    deployment = drifted(tmp_path, source, notify=url)
    deployment.run()
    deployment.command("accept", "--comment", MARKUP)
    deployment.run()
    raised, ended = (json.dumps(payload) for payload in hook.received)
    assert ALERT in raised and ALERT in ended
    if url.startswith("pagerduty"):
        assert len(hook.received[0]["payload"]["summary"]) <= 1024
    elif url.startswith("slack"):
        assert "&lt;!channel&gt;" in ended and hook.received[1]["mrkdwn"] is False
    else:
        assert r"\\[here\\]" in ended


def test_a_url_that_is_not_understood_is_refused_without_being_quoted(tmp_path, source):
    with pytest.raises(ConfigError, match=r"models\.statin\.notify\.0: ") as error:
        drifted(tmp_path, source, notify=f"nothing://{SECRET}").run()
    assert SECRET not in str(error.value)
