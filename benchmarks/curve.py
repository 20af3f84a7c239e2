"""The selected curve's threshold against the truth, as Markdown tables.

python -m benchmarks.curve coverage    cohorts of 24,000 rows under each curve
python -m benchmarks.curve kept        how often the paper's own curve keeps its form
python -m benchmarks.curve flapping    changes of form over five years of months
"""

import argparse
from collections import Counter
from datetime import date
from itertools import islice, pairwise

import numpy as np

from monitor.counts import EVERYONE, Period, WindowCounts
from monitor.evaluate.findings import evaluate_periods
from monitor.evaluate.form_selection import Forms
from monitor.stats.threshold import Status
from monitor.windows import Unit, Window
from tests.support.alerted import Practice, falling, flat, followed, habit, nudged, s_shaped
from tests.support.clinics import study_of
from tests.support.tallies import tally_of

ALWAYS = Window(date.min, date.max)
CURVES = {
    "The paper's curve, 10% alert ignored": Practice(habit, 0.1),
    "5% below a 14% alert, 70% above": Practice(flat(0.05, 0.7, 0.14), 0.14),
    "5% below a 7.5% alert, 38% above": Practice(flat(0.05, 0.38, 0.075), 0.075),
    "Habit, plus 1 log-odds above a 10% alert": Practice(nudged(1, 0.1), 0.1),
    "Habit, plus 0.5 above a 10% alert": Practice(nudged(0.5, 0.1), 0.1),
    "Habit, falling again from 35%": Practice(falling(0.35)),
    "Steeper habit, falling again from 20%": Practice(falling(0.2, 1.5, s_shaped(0.08, 1.5))),
    "Habit, plus 0.5 above a 5% alert": Practice(nudged(0.5, 0.05), 0.05),
    "Habit, plus 0.5 above a 20% alert": Practice(nudged(0.5, 0.2), 0.2),
    "Habit, plus 0.2 above a 10% alert": Practice(nudged(0.2, 0.1), 0.1),
    "Nobody below a 12% alert, 60% above": Practice(flat(0, 0.6, 0.12), 0.12),
    "A fifth of the rest follow a 6% alert": Practice(followed(0.2, 0.06), 0.06),
    "A 10% alert, and falling again from 30%": Practice(nudged(1, 0.1, falling(0.3)), 0.1),
    "Habit, falling again from 38%; 15% alert ignored": Practice(falling(0.38, 2.5), 0.15),
    "Habit, falling again from 29%, just past half": Practice(falling(0.29)),
    "5% to 45% at 7.5%, not configured": Practice(flat(0.05, 0.45, 0.075)),
    "Falling again before half are treated": Practice(falling(0.12)),
    "S-shaped, with a floor and a ceiling": Practice(s_shaped(0.1), 0.1),
    "5% to 70% at 14%, not configured": Practice(flat(0.05, 0.7, 0.14)),
    "5% to 38% at 7.5%, not configured": Practice(flat(0.05, 0.38, 0.075)),
    "Sicker patients, plus 0.8 above a 30% alert": Practice(
        nudged(0.8, 0.3, lambda scores: habit(scores / 2.5)), 0.3, mu=-1.5, sigma=0.9
    ),
    # These were not used while the method was written.
    "New: 10% below a 9% alert, 62% above": Practice(flat(0.1, 0.62, 0.09), 0.09),
    "New: 8% below a 12% alert, 33% above": Practice(flat(0.08, 0.33, 0.12), 0.12),
    "New: habit, plus 1.2 above an 8% alert": Practice(nudged(1.2, 0.08), 0.08),
    "New: habit, plus 0.5 above a 7.5% alert": Practice(nudged(0.5, 0.075), 0.075),
    "New: habit, plus 0.5 above a 15% alert": Practice(nudged(0.5, 0.15), 0.15),
    "New: a third of the rest follow a 12% alert": Practice(followed(1 / 3, 0.12), 0.12),
    "New: S-shaped, falling again from 25%": Practice(falling(0.25, 1.2, s_shaped(0.1, 2))),
    "New: sicker patients, falling again from 40%": Practice(falling(0.4), mu=-2.2, sigma=1.0),
}


def study_for(practice):
    return study_of(**({"operating_point": practice.cutoff} if practice.cutoff else {}))


def covers(threshold, truth):
    if truth is None:
        return threshold.status is Status.NOT_REACHED
    low, high = threshold.low or 0, threshold.high or 1
    return threshold.value is not None and low - 1e-5 <= truth <= high + 1e-5


def width(thresholds):
    widths = [(t.high or 1) - (t.low or 0) for t in thresholds if t.value is not None]
    return f"{100 * np.median(widths):.1f}" if len(widths) > len(thresholds) / 2 else ""


def spread(thresholds):
    """Of the middle 95% of the estimates: the least that an interval could be."""
    values = [t.value for t in thresholds if t.value is not None]
    if len(values) <= len(thresholds) / 2:
        return ""
    return f"{100 * np.ptp(np.quantile(values, [0.025, 0.975])):.1f}"


def coverage(rng, cohorts, only=""):
    print(
        "| Clinicians | Truth | Selected | Covered | Width | Spread | Rate threshold covered "
        "| Paper's form covered | Fall reported |\n" + "|---" * 9 + "|"
    )
    for name, practice in CURVES.items():
        if only not in name:
            continue
        study, truth = study_for(practice), practice.threshold()
        rate, fits, papers = practice.threshold(practice.share), [], []
        for _ in range(cohorts):
            tally = tally_of(*practice.rows(rng, 24_000), study.cutoffs)
            current = evaluate_periods(study, [WindowCounts(ALWAYS, {EVERYONE: tally})]).current
            fits.append(current.fit())
            papers.append(current.fit(form=current.forms.better))
        form, times = Counter(fit.form for fit in fits).most_common(1)[0]
        majorities = [fit.majority for fit in fits]
        cells = (
            name,
            f"{truth:.1%}" if truth else "Not reached",
            f"`{form}` {times / cohorts:.0%}",
            f"{np.mean([covers(t, truth) for t in majorities]):.1%}",
            width(majorities),
            spread(majorities),
            f"{np.mean([covers(fit.rate, rate) for fit in fits]):.1%}",
            f"{np.mean([covers(fit.majority, truth) for fit in papers]):.0%}",
            f"{np.mean([fit.falls for fit in fits]):.0%}",
        )
        print("| " + " | ".join(cells) + " |", flush=True)


def kept(rng, cohorts):
    print("| Rows | Operating point | Log form kept |\n|---|---|---|")
    for n in (2_400, 24_000, 2_400_000):
        for practice in (Practice(habit), Practice(habit, 0.1)):
            study, forms = study_for(practice), []
            for _ in range(cohorts):
                tally = (
                    practice.tally(rng, n)
                    if n > 100_000
                    else tally_of(*practice.rows(rng, n), study.cutoffs)
                )
                forms.append(
                    evaluate_periods(study, [WindowCounts(ALWAYS, {EVERYONE: tally})]).form
                )
            point = f"{practice.cutoff:.0%}" if practice.cutoff else "None"
            print(f"| {n:,} | {point} | {forms.count('log') / cohorts:.1%} |", flush=True)


def flapping(rng, cohorts):
    """The headline's form at each of 48 cycles, against a choice made afresh at each."""
    print(
        "| Jump in log-odds | Changes of form | Undone within 3 months | Changes if chosen afresh |"
    )
    print("|---" * 4 + "|")
    months = list(islice(Unit.MONTH.windows(date(2020, 1, 1), date.max), 60))
    for jump in (0, 0.15, 0.25, 0.5):
        practice, changes, undone, afresh = Practice(nudged(jump, 0.1), 0.1), 0, 0, 0
        for _ in range(series := cohorts // 20):
            closed = [WindowCounts(m, {EVERYONE: practice.tally(rng, 2_000)}) for m in months]
            alone = Forms(study_for(practice), Period(closed[:12]))
            years = [Period(closed[end - 12 : end]) for end in range(12, 61)]
            steadied, fresh = (
                [forms.select(year).name for year in years] for forms in (alone.over(closed), alone)
            )
            at = [i for i, (a, b) in enumerate(pairwise(steadied)) if a != b]
            changes += len(at)
            undone += sum(b - a <= 3 for a, b in pairwise(at))
            afresh += sum(a != b for a, b in pairwise(fresh))
        each = " | ".join(f"{count / series:.2f}" for count in (changes, undone, afresh))
        print(f"| {jump} | {each} |", flush=True)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (coverage, kept, flapping)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--cohorts", type=int, default=400)
    parser.add_argument("--seed", type=int, default=16)
    parser.add_argument("--only", help="for coverage: the curves with this in their names")
    given = parser.parse_args()
    only = [given.only] if given.only else []
    tables[given.table](np.random.default_rng(given.seed), given.cohorts, *only)
