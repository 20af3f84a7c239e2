"""The templates: the built-in ones, behind any that a model's owners have put in their place."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from urllib.parse import quote

from jinja2 import (
    Environment,
    FileSystemLoader,
    PrefixLoader,
    StrictUndefined,
    pass_context,
)
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from monitor.config.types import suggest
from monitor.errors import ConfigError
from monitor.report import filters
from monitor.report.default_wording import WithDefaultWording, default_wording
from monitor.stats.scale import Scale

BUILT_IN = Path(__file__).with_name("templates")
# Control characters, and the marks that reverse the direction of the text after them.
_BREAKS = re.compile(r"[ \x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+")


def render(template: str, folder: Path | None = None, /, **context: object) -> str:
    with _blaming(folder):
        return _environment(folder, ".html" in template).get_template(template).render(context)


def compile_page_templates() -> None:
    """So that the first visitor to the index, or to a model's page, does not wait for them."""
    pages = "index.html.j2", "model.html.j2", "state.html.j2"
    for name in (*pages, "parts.html.j2", "record.html.j2", "record.j2", "words.j2"):
        _environment(None, True).get_template(name)


def check_templates(folder: Path | None) -> None:
    """Refuse an owner's template that does not parse, or that is misnamed and so never used."""
    known = sorted(path.name for path in BUILT_IN.iterdir())
    for path in sorted(folder.glob("*.j2")) if folder else ():
        if path.name not in known and not path.name.startswith("_"):
            raise ConfigError(
                f"report.templates: {path.name} replaces no template. {suggest(path.name, known)} "
                "Begin the name of an extra file with an underscore."
            )
        with _blaming(folder):
            _environment(folder, True).get_template(path.name)


@contextmanager
def _blaming(folder: Path | None) -> Iterator[None]:
    """Turn a failure inside an owner's template into a message with its file and line."""
    try:
        yield
    except UnicodeDecodeError:
        raise ConfigError(f"report.templates: save the files in {folder} as UTF-8.") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).parent == folder]
        if not own:
            raise
        raise ConfigError(
            f"report.templates: {own[-1].filename}, line {own[-1].lineno}: {error}. "
            "Fix the file, or remove it to use the built-in one."
        ) from None


@cache
def _environment(folder: Path | None, is_html: bool) -> Environment:
    built_in = FileSystemLoader(BUILT_IN)
    own = FileSystemLoader([folder] if folder else [], encoding="utf-8-sig")
    # The sandbox hides private attributes, which is where the exact counts are.
    environment = SandboxedEnvironment(
        loader=WithDefaultWording([own, built_in, PrefixLoader({"default": built_in})]),
        autoescape=is_html,
        undefined=StrictUndefined,
        finalize=_on_one_line,
        trim_blocks=True,
    )
    environment.filters.update({show.__name__: show for show in filters.FILTERS})
    environment.globals["default_wording"] = default_wording
    environment.filters["get"] = dict.get
    environment.tests["has_words"] = str.strip
    for show in (filters.score, filters.cutoff, filters.distance):
        environment.filters[show.__name__] = _on_the_scale(show)
    environment.filters.update({show.__name__: _in_the_zone(show) for show in filters.OF_INSTANTS})
    environment.filters["segment"] = lambda name: quote(name, safe="")
    return environment


def _on_the_scale(show: Callable[[float, Scale], str]) -> Callable[[Context, float], str]:
    return pass_context(lambda context, value: show(value, context["scale"]))


def _in_the_zone(show: Callable[..., object]) -> Callable[[Context, object], object]:
    def converted(context: Context, when: object) -> object:
        zone = context.get("zone", UTC)
        return show(when.astimezone(zone) if isinstance(when, datetime) else when)

    return pass_context(converted)


def _on_one_line(value: object) -> object:
    """Lets a macro be laid out freely, and keeps a name from starting a line of its own."""
    return type(value)(_BREAKS.sub(" ", value).strip()) if isinstance(value, str) else value
