"""Every signal has words, also under templates that were copied before it existed."""

import re
import subprocess
import sys
from dataclasses import replace
from datetime import date

import pytest

from monitor.counts import Level
from monitor.evaluate.findings import evaluate
from monitor.evaluate.signals import score_shift
from monitor.evaluate.signals.types import CannotJudge, Signal, SignalKind, Wording
from monitor.report.templating import BUILT_IN, render
from monitor.report.text import first_screen
from monitor.stats.scale import Scale
from monitor.views.model import View
from tests.support.hospital import Practice, model_of, simulate
from tests.support.programs import ROOT
from tests.support.reports import Page

TOY = Wording(
    title="The moon is full for {{ group }}",
    test="The moon",
    explanation="It rose on {{ facts.since | day }}, at any {{ w.measure() }}.",
    action="Draw the curtains.",
)


def said(folder, expression, **context):
    imports = '{% import "words.j2" as w with context %}{% import "alerts.j2" as a with context %}'
    (folder / "_probe.j2").write_text(imports + "{{ " + expression + " }}")
    return render("_probe.j2", folder, scale=Scale.PROBABILITY, **context)


@pytest.mark.parametrize("kind", SignalKind)
def test_every_kind_has_a_name_and_an_action(kind, tmp_path):
    signal = Signal(kind, date(2023, 6, 1))
    for expression in ("w.alert_name(signal.kind)", "a.action(signal)"):
        assert len(said(tmp_path, expression, signal=signal).split()) > 2


def test_every_reason_for_not_judging_is_put_in_words(tmp_path):
    for code in CannotJudge:
        assert said(tmp_path, "w.why_not(code)", code=code.value) == code.reason


def test_copied_templates_word_the_kinds_they_name_and_leave_the_rest_to_the_signal(
    tmp_path, monkeypatch
):
    for name in ("brief.j2", "alerts.j2", "words.j2"):
        text = (BUILT_IN / name).read_text().replace("check its inputs", "Ring Ada")
        text = re.sub(r' *"score_shift": .*\n', "", text).replace('"score_shift"', '"other"')
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(score_shift, "WORDING", TOY, raising=False)
    model = model_of(report={"templates": tmp_path})
    findings = evaluate(simulate(1, Practice(), model, years=2.5))
    active = [
        Signal(SignalKind.CALIBRATION_DRIFT, date(2022, 6, 1)),
        Signal(
            SignalKind.SCORE_SHIFT,
            date(2022, 6, 1),
            Level("ward", "<b>&"),
            facts={"since": "2022-05-01"},
        ),
    ]
    findings = replace(findings, signals=replace(findings.signals, active=active))
    for text in (" ".join(first_screen(View(findings))), Page.of(findings).text):
        assert "Ring Ada" in text
        assert "The moon is full for ward = <b>&" in text
        assert "It rose on 1 May 2022, at any risk." in text
    assert "Draw the curtains." in text


def test_the_daemon_can_read_every_signals_wording_without_the_heavy_libraries():
    """If this fails, make the new signal's heavy imports lazy."""
    code = (
        "import sys; from monitor.evaluate.signals.types import SignalKind;"
        "[kind.module for kind in SignalKind];"
        "print(*{'scipy', 'pandas', 'statsmodels', 'matplotlib'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, check=True)
    assert not done.stdout.strip()
