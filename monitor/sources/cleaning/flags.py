"""Yes-or-no columns. The vocabulary is fixed or declared, never learnt from the data."""

from dataclasses import dataclass

from sqlalchemy import case, func, select

from monitor.errors import SourceError
from monitor.sources.cleaning.context import MISSING_WORDS, CleaningContext, spellings, whole_number
from monitor.sources.cleaning.numbers import is_finite
from monitor.sources.columns import ColumnRef
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.expressions import Value, float_literal, int_literal
from monitor.sources.readers.relation import as_text

YES = ("1", "true", "t", "yes", "y")
NO = ("0", "false", "f", "no", "n")
BLANK, UNKNOWN = -1, -2
_FEW_VALUES = 6


@dataclass(frozen=True)
class Flag:
    ref: ColumnRef
    yes_key: str
    no_key: str
    section: str = "reading"  # of the config, which holds those keys

    def read(self, context: CleaningContext) -> Value:
        """1, 0, BLANK or UNKNOWN."""
        return context.let(self._meaning(context, context.raw(self.ref, with_codes=True)))

    def ever_says_no(self, context: CleaningContext) -> bool:
        """Looks at the whole column, not only at the windows being counted."""
        relation = context.relation
        meaning = self._meaning(context, relation.fields[self.ref].column)
        return relation.has_row(meaning == int_literal(0))

    def _meaning(self, context: CleaningContext, raw: Value) -> Value:
        settings, kind = getattr(context.study, self.section), context.kind(self.ref)
        yes, no = getattr(settings, self.yes_key), getattr(settings, self.no_key)
        meanings = {} if yes else dict.fromkeys(spellings(YES), 1)
        meanings |= {} if any(no) else dict.fromkeys(spellings(NO), 0)
        meanings |= dict.fromkeys(spellings(yes), 1) | dict.fromkeys(spellings(no), 0)
        blank = meanings.get("", BLANK)
        codes = [code for code in context.missing_codes(self.ref) if code]
        meanings = dict.fromkeys(spellings(codes), BLANK) | meanings
        if kind is ColumnType.BOOLEAN:
            true = meanings.get("true", meanings.get("1", UNKNOWN))
            false = meanings.get("false", meanings.get("0", UNKNOWN))
            is_true = context.sql.is_true(raw)
            return case(
                (raw.is_(None), int_literal(blank)),
                (is_true, int_literal(true)),
                else_=int_literal(false),
            )
        if kind.is_number:
            numbers = {
                n: m for word, m in meanings.items() if (n := whole_number(word)) is not None
            }
            literal = int_literal if kind is ColumnType.INTEGER else float_literal
            known = [(raw == literal(n), int_literal(m)) for n, m in numbers.items()]
            return case(*known, (is_finite(raw), int_literal(UNKNOWN)), else_=int_literal(blank))
        meanings = dict.fromkeys(MISSING_WORDS, blank) | meanings
        text = as_text(context.sql, raw, kind)
        word = context.word(text)
        # Trimming costs more than all else, so the usual spellings are tried first.
        usual = [one for one in context.common_values(self.ref)[:4] if one.isascii()] or ["0", "1"]
        clean = [
            (text == one, int_literal(meanings[one.lower()]))
            for one in usual
            if one.lower() in meanings
        ]
        clean.append((text == "", int_literal(blank)))
        by_word = (
            (word.in_([w for w in meanings if meanings[w] == meaning]), int_literal(meaning))
            for meaning in sorted(set(meanings.values()))
        )
        return case(*clean, *by_word, else_=int_literal(UNKNOWN))

    def unknown_values_error(self, context: CleaningContext) -> SourceError:
        errors, name = context.errors, self.ref.name
        values = self._safe_values(context)
        settings = " and ".join(
            errors.setting(f"{self.section}.{key}", "VALUE") for key in (self.yes_key, self.no_key)
        )
        return errors.error(
            self.ref.key,
            f'"{name}" is not a yes-or-no flag like 1/0, true/false or Y/N'
            + (f"; it holds {', '.join(values)}" if values else "")
            + f". Say what its values mean with {settings}.",
        )

    def never_no_error(self, context: CleaningContext) -> SourceError:
        setting = context.errors.setting(f"{self.section}.{self.no_key}", "blank")
        return context.errors.error(
            self.ref.key,
            f'"{self.ref.name}" says yes or is blank, and never says no. '
            f"If a blank means no, set {setting}.",
        )

    def _safe_values(self, context: CleaningContext) -> list[str]:
        """Values that can be shown: few, and each shared by many rows, so not identifiers."""
        relation = context.relation
        words = select(context.word(relation.text(relation.fields[self.ref])).label("w"))
        word = words.select_from(relation.table).subquery("tm_words").c.w
        rows = relation.rows(select(word, func.count()).group_by(word).limit(_FEW_VALUES + 1))
        fewest = max(context.study.min_cell_size, 11)
        common = sorted(word for word, n in rows if n >= fewest) if len(rows) <= _FEW_VALUES else []
        return [f'"{word[:30]}"' if word else "blanks" for word in common]
