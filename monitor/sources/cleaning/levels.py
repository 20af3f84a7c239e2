"""Levels and clinicians: kept as typed, with the spellings of one merged."""

import hmac
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise

from monitor.counts import MISSING
from monitor.errors import SourceError
from monitor.sources.columns import ColumnRef
from monitor.sources.messages import ErrorContext

MAX_LEVELS = 200
MAX_CLINICIANS = 50_000
_MAX_NAME_LENGTH = 200
# "NA" and "None" can be real levels: a region, an insurer. These are only how exports write NULL.
_NO_LEVEL = frozenset(["", "NULL", "null", "NaN", "nan", "\\N", "<NA>", "#N/A", "#NULL!"])
_INVISIBLE = dict.fromkeys([0, 0x1B, 0x200B, 0xFEFF])


def tidy(typed: str | None) -> str:
    name = " ".join(unicodedata.normalize("NFC", typed or "").translate(_INVISIBLE).split())
    return MISSING if name in _NO_LEVEL else name[:_MAX_NAME_LENGTH]


def band_names(cuts: Sequence[float]) -> list[str]:
    shown = [f"{cut:.10g}" for cut in cuts]
    return [f"<{shown[0]}", *(f"{a} to <{b}" for a, b in pairwise(shown)), f"{shown[-1]}+"]


def combined(parts: Sequence[str]) -> str:
    return MISSING if set(parts) == {MISSING} else " / ".join(parts)


def spellings(seen: Iterable[tuple[str, float, float]], known: Iterable[str]) -> dict[str, str]:
    """Maps a casefolded level to its name, given each (spelling, first window, rows there).

    The most common spelling in a level's first window wins, so later data never renames it.
    """
    ranked = sorted(seen, key=lambda one: (one[1], -one[2], one[0]))
    return {name.casefold(): name for name in [*(one[0] for one in reversed(ranked)), *known]}


def pseudonym(name: str, key: bytes) -> int:
    digest = hmac.digest(key, name.casefold().encode(), "sha256")
    return int.from_bytes(digest[:8]) >> 2  # differences of two must fit 64 bits too


def too_many_levels(ref: ColumnRef, errors: ErrorContext) -> SourceError:
    if ref.key == "columns.clinician":
        advice = f"{MAX_CLINICIANS:,} clinicians. Check that it names clinicians, not patients."
    elif ref.key == "groups":
        advice = (
            f"{MAX_LEVELS} levels. Put a number in bands with `cuts`, name clinicians or sites "
            "as the `clinician` column, or choose a coarser column."
        )
    else:
        advice = f"{MAX_LEVELS} levels, and is not a number. Choose a coarser column."
    return errors.error(ref.key, f'"{ref.name}" has more than {advice}')
