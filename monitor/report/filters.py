"""Numbers and dates as people read them. A value of None has been suppressed."""

from datetime import date, datetime, timedelta

from monitor.stats.scale import Scale
from monitor.windows import Window

SUPPRESSED = "suppressed"
MINUS = "\N{MINUS SIGN}"


def number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return SUPPRESSED
    rounded = float(f"{value:.{digits}g}") or 0.0
    return f"{rounded:,.12f}".rstrip("0").rstrip(".").replace("-", MINUS)


def signed(value: float | None, digits: int = 3) -> str:
    return ("+" if value and value > 0 else "") + number(value, digits)


def count(value: float | None) -> str:
    return SUPPRESSED if value is None else f"{round(value):,}".replace("-", MINUS)


def change(per_1000: float) -> str:
    return ("+" if round(per_1000) > 0 else "") + count(per_1000)


def slight(value: float) -> str:
    return signed(value, 2)


def percent(share: float | None) -> str:
    return SUPPRESSED if share is None else f"{_hundredths(share)}%"


def roughly(share: float) -> str:
    """For a sentence: whole percentages, except near the ends."""
    return (
        f"{share:.0%}"
        if 0.095 <= share <= 0.99
        else f"{number(share * 100, 3 if share > 0.5 else 2)}%"
    )


def exactly(share: float) -> str:
    return cutoff(share, Scale.PROBABILITY)


def ratio(value: float | None) -> str:
    return SUPPRESSED if value is None else f"{value:.2f}".replace("-", MINUS)


def three_digits(value: float) -> str:
    return f"{value:#.3g}"


def score(value: float, scale: Scale) -> str:
    """An estimate on the model's scale."""
    return percent(value) if scale.is_risk else number(value)


def cutoff(value: float, scale: Scale) -> str:
    """A score that somebody chose, in full."""
    return f"{number(100 * value, 8)}%" if scale.is_risk else number(value, 8)


def distance(value: float, scale: Scale) -> str:
    """A signed difference of scores; on a risk scale, in percentage points."""
    if not scale.is_risk:
        return signed(value, 2 if abs(value) < 10 else 3)
    size = ratio(100 * value) if 0.0001 <= abs(value) < 0.00995 else _hundredths(value)
    return ("+" if value > 0 else "") + size


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {number(p, 2)}"


def day(when: date | str) -> str:
    when = date.fromisoformat(when) if isinstance(when, str) else when
    return f"{when.day} {when:%b %Y}"


def eve(edge: date) -> str:
    """The last day before an exclusive end."""
    return day(edge - timedelta(days=1))


def moment(when: datetime) -> str:
    return f"{day(when)}, {when:%H:%M %Z}"


def local_date(when: datetime) -> date:
    return when.date()


def span(window: Window) -> str:
    start, end, last = window.start, window.end, window.last_day
    if start == date.min:
        return "All dates" if end == date.max else f"Before {_edge(end)}"
    if end == date.max:
        return f"From {_edge(start)}"
    style = "%Y" if start.month == end.month == start.day == end.day == 1 else "%b %Y"
    is_whole = start.day == end.day == 1 or window.days > 400
    ends = [when.strftime(style) if is_whole else day(when) for when in (start, last)]
    return " to ".join(dict.fromkeys(ends))


def duration(length: timedelta) -> str:
    units = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
    seconds = round(length.total_seconds())
    unit = next(name for name, size in units.items() if seconds % size == 0)
    amount = seconds // units[unit]
    return f"{amount:,} {unit}{'' if amount == 1 else 's'}"


def hours(length: float) -> str:
    """Under one, in minutes."""
    amount, unit = (max(round(length * 60), 1), "minute") if length < 1 else (length, "hour")
    return f"{number(amount, 2)} {unit}{'' if amount == 1 else 's'}"


def _edge(when: date) -> str:
    return str(when.year) if (when.month, when.day) == (1, 1) else day(when)


def _hundredths(share: float) -> str:
    """One decimal, or two significant digits if that is more."""
    if abs(share) < 0.00995 or abs(share) == 1:
        return number(share * 100, 2)
    return f"{share * 100:.1f}".replace("-", MINUS)


_OF_NUMBERS = (
    number,
    slight,
    count,
    change,
    percent,
    roughly,
    exactly,
    ratio,
    three_digits,
    p_value,
)
FILTERS = (*_OF_NUMBERS, eve, span, duration, hours)
# Templates convert an instant to the model's zone before they call these.
OF_INSTANTS = (day, moment, local_date)
