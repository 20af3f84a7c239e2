"""Wording for the signals and states that are newer than an owner's copy of a template."""

import re
from collections.abc import Callable, MutableMapping
from typing import Any

from jinja2 import BaseLoader, ChoiceLoader, Environment, Template, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from monitor.views import CannotJudge, SignalKind

# For each file: its macros' signatures, each with the code that it words and the part it gives.
_MACROS = {
    "alerts.j2": [
        ("explanation(signal)", "signal.kind", "'explanation', signal=signal, facts=signal.facts"),
        ("action(signal)", "signal.kind", "'action', signal=signal, facts=signal.facts"),
    ],
    "words.j2": [
        ("alert_name(kind, level=none)", "kind", "'title', level=level"),
        ("test_name(kind)", "kind", "'test'"),
        ("why_not(code)", "code", "'reason'"),
    ],
}
_WRAPPER = (
    "{{% set own_{name} = {name} %}}{{% macro {signature} %}}"
    "{{{{ ({code} not in {named} and default_wording({code}, {part})) or own_{call} }}}}"
    "{{% endmacro %}}"
)
# A copy of brief.j2 may judge "All clear" by an older rule. The model's state overrules it.
_NOT_CLEAR = (
    '{% if tone is defined and tone == "clear" and view.is_monitored and view.state.tone != tone %}'
    '{% import "default/brief.j2" as b with context %}'
    "{% set tone, badge, headline, lead, answers ="
    " b.tone, b.badge, b.headline, b.lead, b.answers %}"
    "{% endif %}"
)


class WithDefaultWording(ChoiceLoader):
    """Wraps the macros that word a signal, in the built-in files and in owners' copies alike."""

    def get_source(
        self, environment: Environment, template: str
    ) -> tuple[str, str | None, Callable[[], bool] | None]:
        source, filename, is_current = super().get_source(environment, template)
        words = set(re.findall(r"""["'](\w+)["']""", source))
        named = [code.value for code in (*SignalKind, *CannotJudge) if code in words]
        for signature, code, part in _MACROS.get(template, ()):
            name, call = signature.partition("(")[0], signature.replace("=none", "")
            source += _WRAPPER.format(
                name=name, signature=signature, code=code, named=named, part=part, call=call
            )
        if template == "brief.j2":
            source += _NOT_CLEAR
        return source, filename, is_current

    def load(
        self, environment: Environment, name: str, globals: MutableMapping[str, Any] | None = None
    ) -> Template:
        # ChoiceLoader.load would go straight to the loaders, past `get_source`.
        return BaseLoader.load(self, environment, name, globals)


@pass_context
def default_wording(context: Context, code: str, part: str, **given: Any) -> str | None:
    """None for the signals that have no `WORDING`, whose text is in the templates."""
    if part == "reason":
        return CannotJudge(code).reason if code in CannotJudge else None
    if code not in SignalKind or not (wording := getattr(SignalKind(code).module, "WORDING", None)):
        return None
    level = given["signal"].level if "signal" in given else given.get("level")
    group = f"{level.group} = {level.name}" if level else "a subgroup"
    source = '{% import "words.j2" as w with context %}' + getattr(wording, part)
    text = context.environment.from_string(source).render(context.get_all(), group=group, **given)
    return Markup(text) if context.environment.autoescape else text
