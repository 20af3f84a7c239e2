"""Reads a YAML file or command-line options, and validates the config."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from monitor.config.model import Model
from monitor.config.service import Service
from monitor.config.types import DatabaseUrl, Section, suggest
from monitor.errors import ConfigError

MAX_FILE_BYTES = 1_000_000
MAX_VALUES = 1_000_000  # keys and values, once every alias is expanded
_PLACEHOLDER = re.compile(r"\$(\$?)\{([^}]*)\}")  # $${ escapes it


class Config(Service):
    store: DatabaseUrl = Field(SecretStr("sqlite:///state.db"), validate_default=True)
    models: dict[str, Model] = Field(min_length=1, max_length=2000)

    @field_validator("models", mode="before")
    @classmethod
    def _add_names(cls, models: Any) -> Any:
        if not isinstance(models, dict):
            return models
        return {
            str(name): {**model, "name": name} if isinstance(model, dict) else model
            for name, model in models.items()
        }

    def chosen(self, name: str | None) -> list[Model]:
        """The named model, or all of them."""
        if name is None:
            return list(self.models.values())
        if name not in self.models:
            raise ConfigError(f'There is no model "{name}". {suggest(name, list(self.models))}')
        return [self.models[name]]

    def only(self, name: str | None) -> Model:
        """The named model; the name may be left out when there is just one."""
        model, *others = self.chosen(name)
        if others:
            raise ConfigError(f"Name a model with --model: {', '.join(self.models)}.")
        return model


class _TextConstructor(SafeConstructor):
    """Leaves numbers and dates as typed: a level 007 or a password 0123 must keep its zeros."""

    def construct_document(self, node: Node) -> Any:
        # Nested aliases and merge keys grow exponentially, so check the size before building it.
        if _expanded_size(node, {}) > MAX_VALUES:
            raise ConfigError("The config expands to too many values. Check its YAML aliases.")
        return super().construct_document(node)


def _expanded_size(node: Node, known: dict[int, float]) -> float:
    if id(node) not in known:
        known[id(node)] = math.inf  # the size of a node that contains itself
        children = node.value if isinstance(node, SequenceNode) else ()
        if isinstance(node, MappingNode):
            children = chain.from_iterable(node.value)
        known[id(node)] = 1.0 + sum(_expanded_size(child, known) for child in children)
    return known[id(node)]


for _tag in ("int", "float", "timestamp"):
    _TextConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_scalar)


def load_config(path: Path) -> Config:
    folder = path.absolute().parent
    document = _read_yaml(path)
    if not isinstance(document, dict):
        raise ConfigError(f"{path} holds no settings. `threshold-monitor init` writes an example.")
    return validated(Config, _substitute(document, "", folder), folder)


def validated[S: Section](
    section: type[S], given: Mapping[str, Any], folder: Path | None = None
) -> S:
    """The section, or a ConfigError that lists every error by its dotted path."""
    try:
        return section.model_validate(given, context={"folder": folder or Path.cwd()})
    except ValidationError as error:
        raise ConfigError(
            "\n".join(_error_message(details) for details in error.errors())
        ) from None


def with_settings(given: Mapping[str, Any], assignments: Sequence[str]) -> dict[str, Any]:
    """Apply `dotted.key=value` assignments. A value in brackets or braces is read as YAML."""
    settings = dict(given)
    for assignment in assignments:
        path, equals, value = assignment.partition("=")
        *sections, key = path.strip().split(".")
        node = settings
        for section in sections:
            node = node.setdefault(section, {}) if isinstance(node, dict) else node
        if not equals or not isinstance(node, dict):
            raise ConfigError(f'"{assignment}" is not a setting. Write it like min_cell_size=20.')
        node[key] = _parse_yaml(value, path) if value.startswith(("[", "{")) else value
    return settings


def _error_message(details: ErrorDetails) -> str:
    location = ".".join(str(part) for part in details["loc"])
    if details["type"] == "missing":
        cause = "This setting is required. Add it."
    elif details["type"] in ("model_type", "dict_type"):
        cause = "Expected `key: value` settings here. Check the indentation."
    else:
        cause = details["msg"].removeprefix("Value error, ").rstrip(".")
        cause += "" if cause.endswith("?") else "."
    return f"{location}: {cause}" if location else cause


def _read_yaml(path: Path) -> object:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"Cannot read {path}: {error.strerror}. Name the config file with -c, "
            "or write one with `threshold-monitor init`."
        ) from None
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over the limit of 1 MB. Is it the config file?")
    return _parse_yaml(content, path)


def _parse_yaml(content: bytes | str, path: Path | str) -> object:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _TextConstructor
    try:
        return yaml.load(content)
    except MarkedYAMLError as error:
        # The parser's own message quotes the line, which may hold a password.
        location = f"{path}, line {error.problem_mark.line + 1}"
        if isinstance(error, DuplicateKeyError):
            key = str(error.problem).split('"')[1]
            raise ConfigError(f'{location}: the key "{key}" is duplicated. Keep one.') from None
        raise ConfigError(
            f"{location}: this is not valid YAML. Indent with spaces, not tabs; close brackets; "
            "and quote a value that holds ${...} inside braces, or that begins with * or %."
        ) from None
    except YAMLError, RecursionError, ValueError:
        raise ConfigError(f"{path} is not YAML text. Save it as UTF-8.") from None


def _substitute(node: Any, location: str, folder: Path) -> Any:
    """Replaces ${NAME} with an environment variable, and ${file:PATH} with the file's text."""
    if location.count(".") > 50:
        raise ConfigError("The config is nested too deeply. Check its aliases.")
    if isinstance(node, dict):
        return {key: _substitute(item, f"{location}.{key}", folder) for key, item in node.items()}
    if isinstance(node, list):
        return [_substitute(item, f"{location}.{n}", folder) for n, item in enumerate(node)]
    if isinstance(node, str):
        return _PLACEHOLDER.sub(lambda match: _value_of(match, location[1:], folder), node)
    return node


def _value_of(placeholder: re.Match[str], location: str, folder: Path) -> str:
    is_escaped, name = placeholder.groups()
    if is_escaped:
        return placeholder[0][1:]
    if name.startswith("file:"):
        path = folder / name.removeprefix("file:")
        try:
            return path.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except OSError, UnicodeError:
            raise ConfigError(f"{location}: cannot read {path} as text. Check it.") from None
    if name not in os.environ:
        raise ConfigError(f"{location}: the environment variable {name} is not set. Export it.")
    return os.environ[name]
