"""A simulated hospital whose tallies are drawn bin by bin, with no rows and no source."""

from dataclasses import dataclass, field, replace
from datetime import UTC, date, timedelta
from itertools import islice

import numpy as np
from scipy.special import expit, logit, ndtr

from monitor.config.model import Model
from monitor.counts import EVERYONE, Level, WindowCounts
from monitor.demo.simulation import BEFORE_2013
from monitor.evaluate.model_history import ModelHistory
from monitor.evaluate.signals.run import signals
from monitor.stats.aggregates import Panels
from monitor.stats.tally import MEASURES, Tally, pool
from monitor.windows import Unit, midnight

START, BASELINE_END, CHANGE = date(2020, 1, 1), date(2022, 1, 1), date(2023, 1, 1)
OPERATING_POINT = 0.075
EDGES = logit(OPERATING_POINT) + np.arange(-160, 141) * 0.05  # in log-odds of the score
MIDDLES = (EDGES[:-1] + EDGES[1:]) / 2


def bent(scores):
    """Log-odds of treatment that follow neither form: a floor, a steep rise and a ceiling."""
    return logit(0.08 + 0.5 * expit(2.2 * (logit(scores) + 2.7)))


@dataclass(frozen=True)
class Practice:
    """The patients of one window, and how they are treated."""

    monthly: float = 400
    mu: float = BEFORE_2013.mu
    sigma: float = BEFORE_2013.sigma
    slope: float = BEFORE_2013.slope
    majority: float = BEFORE_2013.majority
    curve: object = None  # scores to log-odds, in place of the log form
    shift: float = 0.0
    above: float = 0.0  # more, above the operating point
    noise: float = 0.0  # drawn afresh each month
    prompt: float = 0.7  # the share of treatments within the early look
    outcome_shift: float = 0.0
    rejected: float = 0.0
    clinicians: dict = field(default_factory=dict)  # each one's tendency, by pseudonym
    points: bool = False

    def log_odds(self, scores):
        line = self.curve(scores) if self.curve else self.slope * np.log(scores / self.majority)
        return line + self.shift + self.above * (scores >= OPERATING_POINT)

    @property
    def mix(self):
        return np.diff(ndtr((EDGES - self.mu) / self.sigma))

    @property
    def treated_share(self):
        return self.mix @ expit(self.log_odds(expit(MIDDLES)))

    def draw(self, rng, days=365 / 12, wobble=0.0):
        """A tally, and the clinicians' panels if there are any."""
        scores = expit(MIDDLES)
        tendencies = np.array(list(self.clinicians.values()) or [0.0])[:, None]
        expected = self.monthly * days * 12 / 365 * self.mix / len(tendencies)
        each = rng.poisson(expected, (len(tendencies), len(scores)))
        each_treated = rng.binomial(each, expit(self.log_odds(scores) + wobble + tendencies))
        seen = each.any(axis=0)
        n, treated = each.sum(axis=0)[seen], each_treated.sum(axis=0)[seen]
        low, high, score = expit(EDGES[:-1][seen]), expit(EDGES[1:][seen]), scores[seen]
        risk = logit(score) + self.outcome_shift
        treated_outcomes = rng.binomial(treated, expit(risk - 0.4))
        if self.points:
            score = np.round(4 * logit(score)) + 12
            low, high = score, score + 0.001
        measures = {
            "n": n,
            "score_sum": n * score,
            "treated": treated,
            "treated_score_sum": treated * score,
            "early": rng.binomial(treated, self.prompt),
            "outcome_known": n,
            "outcomes": treated_outcomes + rng.binomial(n - treated, expit(risk)),
            "treated_outcome_known": treated,
            "treated_outcomes": treated_outcomes,
        }
        tally = Tally(low, high, np.column_stack([measures[name] for name in MEASURES]))
        if self.points:
            tally = Tally.of(low, high, **measures)
        return tally, self._panels(each, each_treated) if self.clinicians else None

    def _panels(self, n, treated):
        arms = np.stack([n - treated, treated]).reshape(2, len(n), -1, 10)
        counts = arms.sum(axis=-1)
        sums = (arms * expit(MIDDLES).reshape(-1, 10)).sum(axis=-1)
        at = arm, clinician, band = np.nonzero(counts)
        pseudonyms = np.array(list(self.clinicians))
        return Panels(pseudonyms[clinician], band, arm, counts[at].astype(float), sums[at])


def model_of(**settings):
    given = {
        "name": "simulated",
        "source": {"file": "unused.csv"},
        "columns": {"time": "time", "score": "score", "treated": "treated"},
        "baseline": {"start": START, "end": BASELINE_END},
        "operating_point": OPERATING_POINT,
    }
    return Model.model_validate(given | settings, context={})


def changing(before, on=CHANGE, until=date.max, **changes):
    """The practice on each day."""
    after = replace(before, **changes)
    return lambda day: after if on <= day < until else before


def turning_over(rng, monthly, clinicians, **changes):
    """Clinicians who vary by 0.5 log-odds, a third of whom are replaced each year."""
    staff, by_month = {}, {}
    for month in islice(Unit.MONTH.windows(START, date.max), 60):
        stay = {c: own for c, own in staff.items() if rng.random() > 1 / 36}
        new = clinicians - len(stay)
        staff = stay | dict(
            zip(rng.integers(2**60, size=new), rng.normal(0, 0.5, new), strict=True)
        )
        by_month[month.start] = changing(Practice(monthly, clinicians=staff), **changes)
    return lambda day: by_month[day.replace(day=1)](day)


def simulate(seed, practice, model=None, years=5):
    """Closed windows. `practice` is one, a function of the day, or either for each level."""
    rng, model = np.random.default_rng(seed), model or model_of()
    by_level = practice if isinstance(practice, dict) else {None: practice}
    windows = model.window.windows(model.baseline.start, date.max)
    wobbles, closed = {}, []
    for window in islice(windows, round(years * model.window.per_year)):
        wobble = wobbles.setdefault(window.start.replace(day=1), rng.normal())
        tallies, rejected = {}, 0
        for name, given in by_level.items():
            now = given(window.start) if callable(given) else given
            tally, panels = now.draw(rng, window.days, now.noise * wobble)
            tallies[Level("group", name) if name else EVERYONE] = tally
            rejected += rng.poisson(now.rejected * tally.total)
        tallies[EVERYONE] = pool(tallies.values())
        closed.append(
            WindowCounts(
                window,
                tallies,
                rejected={"no score": rejected} if rejected else {},
                panels={EVERYONE: panels} if panels else {},
            )
        )
    return record_of(model, closed)


def record_of(model, counted, **fields):
    """The record on the day that the last of these windows is first counted."""
    today = counted[-1].window.end + (model.early_look or model.follow_up)
    closed = [counts for counts in counted if counts.window.end + model.follow_up <= today]
    outcomes_through = today - (model.outcome_follow_up or timedelta(0))
    now, early = midnight(today, UTC), counted[len(closed) :]
    return ModelHistory(model, closed, now, today, early, outcomes_through, **fields)


def after(record, windows):
    """The record as it stood when so many windows had been counted."""
    counted = [*record.closed, *record.early][:windows]
    return record_of(record.model, counted, accepted=record.accepted)


def judge(record):
    return signals(record)


def active_signal(record, kind):
    return next((signal for signal in judge(record).active if signal.kind is kind), None)


def sliding(monthly, by=0.29, since=CHANGE, days=730):
    """A steady slide in log-odds. The default takes the threshold from 23% to 15%."""
    return lambda day: Practice(monthly, shift=by * np.clip(((day - since).days + 15) / days, 0, 1))


def seasonal(monthly, swing=0.28, peak=12, noise=0.0, **changes):
    """Treatment that is `swing` log-odds up in the month `peak`, and as far down half a year on."""
    practice = changing(Practice(monthly, noise=noise), **changes)
    return lambda day: replace(
        practice(day), shift=swing * np.cos(2 * np.pi * (day.month - peak) / 12)
    )


def two_sites(monthly, before=0.3, later=0.7, gap=1.0, **changes):
    """Sites `gap` log-odds apart. The share of patients at b, the keener one, moves."""

    def site(shares, shift):
        own = Practice(monthly * shares[0], shift=shift)
        return changing(own, monthly=monthly * shares[1], **changes)

    return {"a": site((1 - before, 1 - later), -gap / 2), "b": site((before, later), gap / 2)}
