"""The rows that one count left out, at the terminal."""

from monitor.cli.output.formats import SUPPRESSED, count, share
from monitor.cli.output.terminal import grid, say
from monitor.views.patients.attrition import Attrition


def print_rejected(rows: Attrition) -> None:
    for reason, n in rows.rejected.items():
        say(f"Rows rejected, {reason}: {count(n)}")


def print_attrition(rows: Attrition) -> None:
    """The rows that each rule removed, in order; then the caveats on those that are left."""
    if rows.exclusions:
        steps = [[reason, count(removed), count(left)] for reason, removed, left in rows.exclusions]
        first = ["Before any rule", "", count(rows.before_exclusions)]
        grid("Attrition", ["Rule", "Removed", "Left"], [first, *steps])
    print_rejected(rows)
    for reason, (n, part) in rows.noted.items():
        say(f"Rows counted with {reason}: {SUPPRESSED if n is None else f'{n:,} ({share(part)})'}")
    for reason, n in rows.events.items():
        say(f"{reason.capitalize()}: {count(n)}{'' if n is None else ' (rounded)'}")
