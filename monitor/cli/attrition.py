"""What became of a count's rows, at the terminal."""

from collections.abc import Iterator, Mapping, Sequence

from monitor.cli import words
from monitor.cli.terminal import grid, say
from monitor.config.model import Model
from monitor.counts import Counted, Period, added
from monitor.disclosure import Disclosure


def print_rejected(model: Model, counted: Counted) -> None:
    parts = [*(counts.rejected for counts in counted.windows), counted.undated]
    for reason, n in _rule(model, parts).reasons(added(parts)).items():
        say(f"Rows rejected, {reason}: {words.count(n)}")


def print_attrition(model: Model, counted: Counted) -> None:
    """The rows that each rule removed, in order; then the caveats on those that are left."""
    whole = Period(counted.windows)
    n = whole.tally().total
    if whole.excluded:
        rule = _rule(model, [counts.excluded for counts in counted.windows])
        grid("Attrition", ["Rule", "Removed", "Left"], _steps(whole.excluded, n, rule))
    print_rejected(model, counted)
    rule = _rule(model, [counts.noted for counts in counted.windows])
    for reason, noted in whole.noted.items():
        share = rule.share(noted, n)
        size = (
            words.SUPPRESSED if share is None else f"{rule.count(noted):,} ({words.share(share)})"
        )
        say(f"Rows counted with {reason}: {size}")


def _steps(excluded: Mapping[str, int], n: int, rule: Disclosure) -> Iterator[list[str]]:
    removed = rule.parts([*excluded.values(), n])
    left = n + sum(excluded.values())
    yield ["Before any rule", "", words.count(rule.count(left))]
    for done, (reason, size) in enumerate(excluded.items(), 1):
        left -= size
        # Between two withheld rows, what is left would tell them apart.
        is_safe = None not in removed[:done] or None not in removed[done:]
        yield [
            reason,
            words.count(removed[done - 1]),
            words.count(rule.count(left) if is_safe else None),
        ]


def _rule(model: Model, windows: Sequence[Mapping[str, int]]) -> Disclosure:
    """Exact, unless a total less the windows that `history` shows would be a small count."""
    exact = Disclosure.of(model, published=False)
    withheld = added(
        {reason: counts[reason] for reason, n in exact.reasons(counts).items() if n is None}
        for counts in windows
    )
    totals = added(windows)
    gives_away = any(exact.is_small(n) and n < totals[reason] for reason, n in withheld.items())
    return Disclosure.of(model, published=gives_away)
