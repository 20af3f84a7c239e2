"""The jump at the operating point against the truth, as Markdown tables.

python -m benchmarks.impact coverage    cohorts of 24,000 rows, beside rdrobust on the rows
python -m benchmarks.impact awkward     whole points, heaps, thin sides and other sizes
python -m benchmarks.impact fatigue     false alarms and delays of the alert-fatigue signal
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from datetime import date
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.special import expit, logit

from monitor.evaluate.evidence import Evidence
from monitor.evaluate.signals import alert_fatigue
from monitor.stats.discontinuity import jump_at
from monitor.stats.scale import Scale
from tests.support.alerted import (
    Practice,
    falling,
    flat,
    followed,
    go_live,
    habit,
    nudged,
    points_tally,
    s_shaped,
)
from tests.support.tallies import tally_of

ROWS = 24_000
CURVES = {
    "Habit, no jump at 10%": Practice(habit, 0.1),
    "Habit, plus 1 log-odds above 10%": Practice(nudged(1, 0.1), 0.1),
    "5% below 14%, 70% above": Practice(flat(0.05, 0.7, 0.14), 0.14),
    "S-shaped, steepest at the 10% cut-off, no jump": Practice(s_shaped(0.1, 2), 0.1),
    "Very steep S at the 10% cut-off, no jump": Practice(s_shaped(0.1, 4), 0.1),
    "S-shaped about 6%, a fifth follow a 10% alert": Practice(
        followed(0.2, 0.1, s_shaped(0.06)), 0.1
    ),
    "Habit, plus 0.5 above 5%": Practice(nudged(0.5, 0.05), 0.05),
    "Habit, no jump at 25%": Practice(habit, 0.25),
    "S-shaped about 15%, no jump at 10%": Practice(s_shaped(0.15, 2.5), 0.1),
    "S-shaped about 7.5%, plus 0.7 there": Practice(
        nudged(0.7, 0.075, s_shaped(0.075, 2.5, 0.1, 0.6)), 0.075
    ),
    "Sicker patients, S-shaped about 35%, no jump at 30%": Practice(
        s_shaped(0.35, 3, 0.08, 0.7), 0.3, mu=-1.5, sigma=0.9
    ),
    "S-shaped about 12%, no jump at 12%": Practice(s_shaped(0.12, 2.5, 0.03, 0.7), 0.12),
    "S-shaped about 5%, plus 0.4 at 8%": Practice(nudged(0.4, 0.08, s_shaped(0.05, 2)), 0.08),
    "A third follow a 15% alert": Practice(followed(1 / 3, 0.15), 0.15),
    "Very steep S about 8%, no jump there": Practice(s_shaped(0.08, 3.5, 0.02, 0.9), 0.08),
    "S-shaped about 20%, plus 0.6 at 16%": Practice(nudged(0.6, 0.16, s_shaped(0.2, 2.2)), 0.16),
    "Habit, falling again from 15%; no jump at 12%": Practice(falling(0.15, 1.0), 0.12),
    "Half follow a 4% alert": Practice(followed(0.5, 0.04), 0.04),
    "Sicker patients, S-shaped about 18%, a tenth follow a 22% alert": Practice(
        followed(0.1, 0.22, s_shaped(0.18, 1.8, 0.1, 0.75)), 0.22, mu=-1.8, sigma=0.7
    ),
    "Habit, falling again from 9%; plus 0.5 at 7%": Practice(
        nudged(0.5, 0.07, falling(0.09, 0.8)), 0.07
    ),
    "S-shaped about 8%, falling again from 14%; no jump at 18%": Practice(
        falling(0.14, 1.2, s_shaped(0.08, 2)), 0.18
    ),
    "Plateau: 5% below 7.5%, 38% above": Practice(flat(0.05, 0.38, 0.075), 0.075),
    "Habit, falling again from 35%; no jump at 10%": Practice(falling(0.35), 0.1),
}


def covered(intervals, truth):
    return f"{np.mean([low - 1e-6 <= truth <= high + 1e-6 for low, high in intervals]):.1%}"


def rdrobust(python, cohorts, cutoff):
    scores, treated = map(np.array, zip(*cohorts, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            file := Path(folder, "rows.npz"),
            treated=treated,
            distance=logit(scores) - logit(cutoff),
        )
        script = Path(__file__).with_name("peer_rdrobust.py")
        return json.loads(subprocess.check_output([python, "-P", script, file]))


def coverage(rng, given):
    print(
        "| Clinicians | Jump | Covered | Width | rdrobust's width | Narrower by |\n"
        + "|---" * 6
        + "|"
    )
    for (name, practice), own in zip(CURVES.items(), rng.spawn(len(CURVES)), strict=True):
        if given.only not in name:
            continue
        cutoff, ours, shared = practice.cutoff, [], []
        for _ in range(given.cohorts):
            rows = practice.rows(own, ROWS)
            size = jump_at([tally_of(*rows, [cutoff])], cutoff, Scale.PROBABILITY).size
            ours.append((size.low, size.high) if size else (np.nan, np.nan))
            shared += [rows] * (len(shared) < given.peer_cohorts)
        width = np.nanmean(np.diff(ours))
        theirs = np.diff(rdrobust(given.peers, shared, cutoff)).mean() if shared else np.nan
        print(
            f"| {name} | {100 * practice.jump:.1f} | {covered(ours, practice.jump)} "
            f"| {100 * width:.1f} | {100 * theirs:.1f} | {1 - width / theirs:.0%} |",
            flush=True,
        )


def awkward(rng, given):
    """Each case gives one cohort's jump, and the true one."""
    usual = Practice(nudged(0.5, 0.1), 0.1)

    def of(scores, treated, cutoff=0.1, others=()):
        tally = tally_of(scores, treated, [cutoff, *others])
        return jump_at([tally], cutoff, Scale.PROBABILITY, others)

    def sized(practice, n):
        return lambda: (
            jump_at([practice.tally(rng, n)], practice.cutoff, Scale.PROBABILITY),
            practice.jump,
        )

    def rounded(digits):
        scores = usual.rows(rng, ROWS)[0].round(digits).clip(10**-digits, 0.99)
        return of(scores, rng.random(ROWS) < usual.curve(scores)), usual.jump

    def points(mean, spread, cutoff):
        scores = rng.normal(mean, spread, ROWS).round().clip(0)
        chance = expit((scores - cutoff) / spread - 0.7 + 0.5 * (scores >= cutoff))
        tally = points_tally(scores, rng.random(ROWS) < chance)
        return jump_at([tally], cutoff, Scale.POINTS), expit(-0.2) - expit(-0.7)

    def defaulted(share):
        scores, treated = usual.rows(rng, ROWS)
        return of(np.where(rng.random(ROWS) < share, 0.1, scores), treated), usual.jump

    def nudged_over(share):
        scores, treated = usual.rows(rng, ROWS)
        moved = treated & (scores > 0.08) & (scores < 0.1) & (rng.random(ROWS) < share)
        return of(np.where(moved, rng.uniform(0.1, 0.11, ROWS), scores), treated), usual.jump

    def leaves(count):
        values = expit(rng.normal(usual.mu + 0.6, usual.sigma, count))
        own = expit(logit(usual.curve(values)) + rng.normal(0, 0.2, count))
        leaf = rng.integers(count, size=ROWS)
        return of(values[leaf], rng.random(ROWS) < own[leaf]), usual.jump

    def guideline(log_odds):
        practice = Practice(nudged(log_odds, 0.075, usual.curve), 0.1)
        return of(*practice.rows(rng, ROWS), others=[0.075]), practice.jump

    steep = Practice(s_shaped(0.1, 3), 0.1)
    cases = {
        "Risks rounded to whole percent": lambda: rounded(2),
        "Risks rounded to a tenth of a percent": lambda: rounded(3),
        "Whole points, 0 to 100": lambda: points(35, 15, 55),
        "Whole points, 0 to 30": lambda: points(10, 5, 15),
        "Whole points, 0 to 12": lambda: points(3, 2.2, 5),
        "A tree model: 150 scores, each with its own rate": lambda: leaves(150),
        "0.3% of scores default to the cut-off": lambda: defaulted(0.003),
        "2% of scores default to the cut-off": lambda: defaulted(0.02),
        "Half the treated just below are moved above": lambda: nudged_over(0.5),
        "A tenth of them are": lambda: nudged_over(0.1),
        "A guideline at 7.5% adds 0.5 log-odds": lambda: guideline(0.5),
        "A guideline at 7.5% adds 0.2": lambda: guideline(0.2),
        "About 30 patients flagged": sized(Practice(nudged(0.5, 0.58), 0.58), ROWS),
        "About 150 flagged": sized(Practice(nudged(0.5, 0.42), 0.42), ROWS),
        "Nobody treated below": sized(Practice(flat(0, 0.6, 0.1), 0.1), ROWS),
        "A rare event: 0.3% below, 0.6% above": sized(Practice(flat(0.003, 0.006, 0.1), 0.1), ROWS),
        "1,000 rows": sized(usual, 1_000),
        "2.4 million rows": sized(usual, 2_400_000),
        "2.4 million rows, S-shaped, no jump": sized(steep, 2_400_000),
    }
    print("| Case | Answered | Covered, of those | Reason given |\n" + "|---" * 4 + "|")
    for name, case in cases.items():
        jumps, truths = zip(*(case() for _ in range(given.cohorts)), strict=True)
        answers = [(jump.size.low, jump.size.high) for jump in jumps if jump.size]
        reasons = Counter(jump.status for jump in jumps if not jump.size).most_common()
        print(
            f"| {name} | {len(answers) / len(jumps):.0%} "
            f"| {covered(answers, truths[0]) if answers else ''} "
            f"| {', '.join(f'`{reason}`' for reason, _ in reasons)} |",
            flush=True,
        )


def fatigue(rng, given):
    """Five years of months. The alert goes live after one; any change comes after three."""
    change = date(2023, 1, 1)

    def steady(share=0.3, usual=habit, **patients):
        return lambda day: Practice(followed(share, 0.1, usual), 0.1, **patients)

    def varying(day):
        return steady(np.clip(rng.normal(0.3, 0.08), 0, 1))(day)

    def seasonal(day):
        return steady(0.3 + 0.07 * np.cos(day.month * np.pi / 6))(day)

    def then(later, share=0.3):
        return lambda day: (steady(share) if day < change else later)(day)

    def catching_on(day):
        return steady(np.interp((day - date(2021, 1, 1)).days, [0, 365], [0.05, 0.3]))(day)

    cases = [
        ("No change: three in ten follow", 2_000, steady()),
        ("The same", 400, steady()),
        ("The same", 50_000, steady()),
        ("No change: never followed", 2_000, steady(0)),
        ("Followed by 30%, give or take 8 each month", 10_000, varying),
        ("Followed by 23% in summer and 37% in winter", 10_000, seasonal),
        ("Slow to catch on", 2_000, catching_on),
        ("Patients get sicker", 2_000, then(steady(mu=-2.9))),
        ("Habit rises by 0.4 log-odds", 2_000, then(steady(usual=nudged(0.4, 0)))),
        ("Fades from 30% to none", 2_000, then(steady(0))),
        ("Fades from 30% to 10%", 2_000, then(steady(0.1))),
        ("The same", 10_000, then(steady(0.1))),
        ("Fades from 60% to 20%", 2_000, then(steady(0.2), 0.6)),
    ]
    print(
        "| Clinicians | Decisions a month | Raised | Median months to raise |\n" + "|---" * 4 + "|"
    )
    for name, monthly, practice in cases:
        raised = []
        for _ in range(series := given.cohorts // 6):
            history = go_live(rng, practice, monthly, months=60)
            raised += [day for day in [_first_raised(history)] if day]
        late = [(day - change).days / 30.4 for day in raised]
        delay = (
            f"{np.median(late + [np.inf] * (series - len(late))):.0f}"
            if len(late) > series / 2
            else ""
        )
        print(f"| {name} | {monthly:,} | {len(raised)} of {series} | {delay} |", flush=True)


def _first_raised(history):
    """An episode that has ended counts too."""
    seen, fading = [], alert_fatigue.fading

    def watched(*arguments):
        *others, confirm = arguments
        return fading(*others, lambda fade: confirm(fade) and not seen.append(fade.raised))

    with mock.patch.object(alert_fatigue, "fading", watched):
        alert_fatigue.check(Evidence(history, history.baselines[-1]))
    return history.closed[12 + seen[0]].window.end if seen else None


if __name__ == "__main__":
    tables = {table.__name__: table for table in (coverage, awkward, fatigue)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--cohorts", type=int, default=600)
    parser.add_argument("--peer-cohorts", type=int, default=30, help="those that rdrobust fits too")
    parser.add_argument("--peers", default=".venv-peers/bin/python", help="a Python with rdrobust")
    parser.add_argument("--only", default="", help="the curves with this in their name")
    parser.add_argument("--seed", type=int, default=16)
    given = parser.parse_args()
    tables[given.table](np.random.default_rng(given.seed), given)
