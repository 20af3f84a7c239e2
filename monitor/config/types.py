"""Values as people type them: scores, shares, durations, dates and lists."""

import math
import re
from datetime import date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from monitor.errors import ConfigError
from monitor.stats.scale import Scale

T = TypeVar("T")

MAX_DURATION = timedelta(days=50 * 365)
_UNIT_WORDS = {
    timedelta(seconds=1): "s sec secs second seconds",
    timedelta(minutes=1): "min mins minute minutes",
    timedelta(hours=1): "h hr hrs hour hours",
    timedelta(days=1): "d day days",
    timedelta(weeks=1): "w wk week weeks",
    timedelta(days=365): "y yr year years",
}
_UNITS = {word: length for length, words in _UNIT_WORDS.items() for word in words.split()}


class Section(BaseModel):
    """A part of the config. Unknown keys are refused, with the nearest known ones."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if unknown := [str(key) for key in given if key not in known]:
            raise ValueError(" ".join(f'Unknown key "{k}". {suggest(k, known)}' for k in unknown))
        # A key typed with nothing after it means "not set".
        return {key: value for key, value in given.items() if value is not None}


def suggest(typed: str, choices: list[str]) -> str:
    """A hint for a misspelt name: the nearest choices, or all of them."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if nearest := get_close_matches(typed.casefold(), by_folded):
        return "Did you mean " + " or ".join(f'"{by_folded[name]}"' for name in nearest) + "?"
    return f"The choices are: {', '.join(choices[:40])}{', ...' if len(choices) > 40 else '.'}"


def _number(typed: object) -> tuple[float, bool]:
    """A number, and whether it was typed as a percentage (then it comes as a fraction)."""
    text = str(typed).strip()
    is_percent = text.endswith("%")
    try:
        # Through Decimal, 7.3% and 0.073 give exactly the same float.
        number = Decimal(text.removesuffix("%").strip().replace(",", ".") if is_percent else text)
        value = float(number / 100 if is_percent else number)
    except InvalidOperation, ArithmeticError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f'"{text}" is not a number. Write it like 7.5% or 0.075.')
    return value, is_percent


def parse_score(typed: object, scale: Scale) -> float:
    """A cut-off or a distance on the scale; a risk comes back as a fraction."""
    value, is_percent = _number(typed)
    if scale is Scale.POINTS:
        if is_percent:
            raise ValueError(f"{typed} is a percentage, but the scale is points. Drop the %.")
        return value
    if scale is Scale.PERCENT and not is_percent:
        if 0 < value <= 1:
            raise ValueError(
                f"With `scale: percent`, {typed} could be {Scale.PERCENT.show(value / 100)} or "
                f"{Scale.PERCENT.show(value)}. Write it with a % sign."
            )
        value, _ = _number(f"{typed}%")
    if not 0 <= value <= 1:
        raise ValueError(
            f"{typed} is not a risk between 0 and 1. For a percentage add a % sign; "
            "for a points score set `scale: points`."
        )
    return value


def score_from(typed: object, scale: Scale) -> float:
    """For a score given outside the config. A bare number up to 1 is a fraction, as in results."""
    try:
        return parse_score(typed, Scale.PROBABILITY if scale.is_risk else scale)
    except ValueError as error:
        raise ConfigError(str(error)) from None


def parse_duration(typed: object) -> timedelta:
    if isinstance(typed, timedelta):
        return typed
    text = str(typed).strip().lower()
    if text == "0":
        return timedelta(0)
    match = re.fullmatch(r"(\d{1,10}(?:\.\d+)?)\s*([a-z]+)", text)
    if not match or match[2] not in _UNITS:
        raise ValueError(
            f'"{typed}" is not a duration. Give a number and a unit (s, min, h, d, w or y), '
            "like 180d or 6 hours. Months differ in length, so give them in days."
        )
    if float(match[1]) > MAX_DURATION / _UNITS[match[2]]:
        raise ValueError(f'"{typed}" is past the limit of 50 years.')
    return float(match[1]) * _UNITS[match[2]]


def parse_day(typed: object) -> date:
    text = typed.isoformat() if isinstance(typed, date) else str(typed).strip()
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f'"{text}" is not a date. Write it like 2022-01-31.') from None
    if moment.time() != datetime.min.time():
        raise ValueError(f'"{text}" has a time of day. Give the date alone.')
    if not 1901 <= moment.year <= 2200:
        raise ValueError(f'"{text}" is not between the years 1901 and 2200.')
    return moment.date()


def _listed(given: object) -> object:
    if isinstance(given, str):
        return [part.strip() for part in re.split(r";|(?<!\d),|,(?!\d)", given) if part.strip()]
    return given if isinstance(given, list | tuple) else [given]


def _zone(typed: object) -> ZoneInfo:
    if isinstance(typed, ZoneInfo):
        return typed
    try:
        return ZoneInfo(str(typed))
    except KeyError, ValueError, OSError:
        hint = suggest(str(typed), sorted(available_timezones()))
        raise ValueError(f'"{typed}" is not a time zone. {hint}') from None


def _from_config_folder(path: Path, info: ValidationInfo) -> Path:
    # Later messages would show the path, and a URL may hold a password.
    if re.match(r"\s*[\w+]{2,}:/", str(path)):
        raise ValueError("This looks like a URL. Give a file's path; a database goes in `url`.")
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / path.expanduser()


def _sqlite_from_config_folder(url: SecretStr, info: ValidationInfo) -> SecretStr:
    typed = url.get_secret_value().strip()
    match = re.fullmatch(r"(sqlite(?:\+\w+)?:///)(?!file:|:memory:)(.+)", typed)
    return SecretStr(f"{match[1]}{_from_config_folder(Path(match[2]), info)}") if match else url


def _score_on_declared_scale(typed: object, info: ValidationInfo) -> float:
    return parse_score(typed, (info.context or {}).get("scale", Scale.PROBABILITY))


def _lowered(typed: object) -> object:
    return typed.strip().lower() if isinstance(typed, str) else typed


def _flag_word(typed: object) -> str:
    word = "" if typed is None else str(typed).strip().lower()
    return "" if word == "blank" else word


Day = Annotated[date, BeforeValidator(parse_day)]
Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
# Read on the scale of the model that holds it.
Score = Annotated[float, BeforeValidator(_score_on_declared_scale)]
Share = Annotated[float, BeforeValidator(lambda typed: _number(typed)[0]), Field(gt=0, lt=1)]
Zone = Annotated[ZoneInfo, BeforeValidator(_zone)]
Location = Annotated[Path, AfterValidator(_from_config_folder)]
DatabaseUrl = Annotated[SecretStr, AfterValidator(_sqlite_from_config_folder)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
# One item needs no list around it.
Several = Annotated[tuple[T, ...], BeforeValidator(_listed)]
AnyCase = Annotated[T, BeforeValidator(_lowered)]
FlagWords = Annotated[Several[Annotated[str, BeforeValidator(_flag_word)]], Field(max_length=200)]
