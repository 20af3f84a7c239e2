"""Outcome figures under censoring and treatment, against row-level answers and the truth.

python -m benchmarks.outcomes [--cohorts 20] [--first-seed 2000] [--survset FOLDER] [NAME ...]

`public` needs the folder of the SurvSet package, which holds the cohorts.
"""

import argparse
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, time
from pathlib import Path

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter

from monitor.evaluate.findings import evaluate
from monitor.evaluate.model_history import ModelHistory
from monitor.stats.outcomes import Basis
from monitor.views.model import View
from tests.support.cohorts import (
    HORIZON,
    POINT,
    analyzed,
    by_kaplan_meier,
    by_level,
    by_weighting,
    documented_bands,
    followed,
    of_known,
)
from tests.support.hospital import model_of
from tests.support.sources import counted

N = 80_000
UNEVEN_LOSS = (0.07, 0.2)
SITUATIONS = {
    "censoring by group": {"loss": UNEVEN_LOSS},
    "treatment halves the risk": {"effect": 0.5},
    "both": {"loss": UNEVEN_LOSS, "effect": 0.5},
}
BOTH = SITUATIONS["both"]
BROKEN = {
    "an alert makes treatment jump": BOTH | {"jump": 1.5},
    "high scores leave sooner": BOTH | {"loss_by_score": 0.4},
    "the treated stay longer": BOTH | {"loss_if_treated": 0.3},
    "outcomes come early": BOTH | {"shape": 0.4},
    "nearly all the flagged are treated": BOTH | {"jump": 4.0},
    "clinicians see a little hidden risk": BOTH | {"hidden": 0.3},
    "clinicians see much hidden risk": BOTH | {"hidden": 1.0},
    "hidden risk, and treatment does nothing": {"loss": UNEVEN_LOSS, "hidden": 1.0},
    "the frail leave sooner": BOTH | {"loss_by_hidden": 0.4},
}
# Each cohort's horizon, in its own unit, and the column taken as treatment.
PUBLIC = [
    ("rott2", 60, "fac_chemo"),
    ("rott2", 120, "fac_chemo"),
    ("flchain", 3652, None),
    ("Framingham", 7305, None),
]


def report(name, values):
    print(f"  {name:72} {np.mean(values):6.3f} ({np.min(values):.3f} to {np.max(values):.3f})")


def _gaps(rows, results, **where):
    """For each row-level method: our largest difference from it, and that of the slope."""
    ours, gaps = by_level(results), {}
    answers = {
        ("Kaplan-Meier", "as_treated"): by_kaplan_meier(rows, **where),
        ("Kaplan-Meier in 10 bands", "as_treated"): by_kaplan_meier(rows, **where, bands=5),
    }
    for name, bands in (("the same", documented_bands(rows, **where)), (20, 20), (5, 5)):
        for basis in Basis:
            answers[f"weighting in {name} bands", str(basis)] = by_weighting(
                rows, **where, bands=bands, without_treatment=basis is Basis.WITHOUT_TREATMENT
            )
    for (method, basis), found in answers.items():
        each = {k: abs(getattr(ours["all", basis], k) - value) for k, value in found.items()}
        if "calibration_slope" in each:
            gaps[f"{method}, {basis}, slope"] = each.pop("calibration_slope")
        gaps[f"{method}, {basis}"] = max(each.values())
    return gaps


def rows_agree(generators, _):
    gaps = defaultdict(list)
    for rng in generators[:5]:
        rows = followed(rng, N, **BOTH)
        for name, gap in _gaps(rows, analyzed(rows)).items():
            gaps[name].append(gap)
    for name, values in gaps.items():
        report(name, values)


def public(generators, options):
    """The score is a Cox model's risk. Where no treatment is recorded, one is drawn by score."""
    for name, horizon, treatment in PUBLIC if options.survset else ():
        cohort = pd.read_pickle(options.survset / "resources" / "pickles" / f"{name}.pickle")
        cohort = cohort[cohort.time > 0].reset_index(drop=True)
        inputs = cohort.filter(regex="^num_(?!year)").astype(float)
        inputs = inputs.fillna(inputs.median()).rank(pct=True)
        cox = CoxPHFitter().fit(inputs.assign(t=cohort.time, e=cohort.event), "t", "e")
        score = 1 - cox.predict_survival_function(inputs, [horizon]).iloc[0].to_numpy()
        treated = generators[0].random(len(score)) < 0.1 + 0.4 * score
        if treatment:
            treated = cohort[treatment].astype(str).str.lower() == "yes"
        rows = pd.DataFrame(
            {"score": score, "treated": treated * 1, "event": cohort.event, "years": cohort.time}
        )
        point = round(float(np.quantile(score, 0.7)), 2)
        results = analyzed(rows, groups=(), outcome_horizon=horizon, operating_point=point)
        print(f"  {name}: {len(rows)} patients, {results.performance.censored_share:.1%} censored")
        for figure, gap in _gaps(rows, results, horizon=horizon, point=point).items():
            print(f"    {figure:60} {gap:.4f}")


def _calibration(generators, situations):
    for name, settings in situations.items():
        ratios, leads = defaultdict(list), Counter()
        for rng in generators:
            rows = followed(rng, N, **settings)
            for (level, basis), row in by_level(analyzed(rows)).items():
                if row.observed_over_expected:
                    ratios[f"{level}, {basis}"].append(row.observed_over_expected)
                leads[basis] += level == "all" and row.leading
            seen = (rows.event == 1) & (rows.years <= 10)
            ratios["all, the censored counted as spared"].append(seen.mean() / rows.score.mean())
        print(f" {name}; leading: {dict(leads)}")
        for figure, values in ratios.items():
            inside = sum(0.95 <= value <= 1.05 for value in values)
            report(f"{figure} ({inside} of {len(values)} within 0.95 to 1.05)", values)


def right_score(generators, _):
    _calibration(generators, SITUATIONS)


def broken_assumptions(generators, _):
    _calibration(generators[:5], BROKEN)


def _readings(generators, name, n=N, **settings):
    verdicts, findings = Counter(), Counter()
    for rng in generators:
        results = analyzed(followed(rng, n, **settings))
        verdicts[f"{results.subgroups[1].direction}, {results.subgroups[1].verdict}"] += 1
        findings.update(signal.facts["fault"] for signal in View(results._findings).disparities)
    print(f"  {name}: {dict(verdicts)}; findings: {dict(findings)}", flush=True)


def verdicts(generators, _):
    for name, settings in SITUATIONS.items():
        _readings(generators, f"undertreated, {name}", shift=-0.6, **settings)
        _readings(generators, f"treated alike, {name}", **settings)


def treated_alike(generators, _):
    for name, settings in SITUATIONS.items():
        _readings(generators, name, **settings)


def own_clinicians(generators, _):
    """Each group has clinicians of its own, whose patients differ in risk. The groups are alike."""
    named = Counter()
    for rng in generators:
        rows = followed(rng, 10_000, clinicians=0.3, loss=(0.07, 0.07), effect=0.5)
        rows["group"] = np.where(rows.clinician < 20, "b", "a")
        for label, given in (("clinicians", {"clinician": "clinician"}), ("ignored", {})):
            row = analyzed(rows, **given).subgroups[1]
            named[label] += not row.outcomes_per_1000_low <= 0 <= row.outcomes_per_1000_high
    print(f"  outcomes called different: {dict(named)}")


def findings(generators, _):
    for n in (5_000, 20_000):
        _readings(generators, f"{n}: alike", n, **BOTH)
        _readings(generators, f"{n}: undertreated", n, shift=-0.6, **BOTH)
        _readings(generators, f"{n}: noise for a tenth", n, share=0.1, noise=True, **BOTH)
        _readings(generators, f"{n}: risk understated", n, understated=0.8, **BOTH)
    _readings(generators, "a difference too small to matter", shift=-0.2, understated=0.2, **BOTH)


def coverage(generators, _):
    """Of the whole population's figures, where clinicians differ in patients, habits and risk."""
    settings = BOTH | {"clinicians": 0.3}
    everyone = pd.concat(followed(np.random.default_rng(s), 500, **settings) for s in range(2000))
    truth = {
        "as_treated": of_known(everyone.score, everyone.by_horizon),
        "without_treatment": of_known(everyone.score, everyone.without_treatment),
    }
    covers = defaultdict(list)
    for rng in generators:
        rows = followed(rng, 10_000, **settings)
        for label, given in (("clinicians", {"clinician": "clinician"}), ("ignored", {})):
            for (_, basis), row in by_level(analyzed(rows, groups=(), **given)).items():
                for name, value in truth[basis].items():
                    low, high = getattr(row, f"{name}_low"), getattr(row, f"{name}_high")
                    covers[label, basis, name].append(low is not None and low <= value <= high)
    for name, values in covers.items():
        print(f"  {', '.join(name):60} {np.mean(values):.1%}")


def monitoring(generators, _):
    """Two years of baseline and two more, judged each quarter. Loss to follow-up then triples."""
    columns = {"time": "day", "score": "score", "treated": "treated", "outcome": "event"}
    settings = {
        "columns": columns | {"outcome_time": "years"},
        "groups": ["group"],
        "operating_point": POINT,
        "outcome_follow_up": "0",
        "outcome_horizon": HORIZON,
    }
    start, middle, end = (date(year, 1, 1) for year in (2020, 2022, 2024))
    model = model_of(window="quarter", baseline={"start": start, "end": middle}, **settings)
    quarters = list(model.window.windows(start, end))[:16]
    for name, later in (("no change in risk", 0.0), ("one group's risk rises by 0.8", 0.8)):
        raised = Counter()
        for rng in generators:
            eras = [
                followed(rng, 16_000, effect=0.5, loss=loss, understated=understated).assign(
                    day=pd.Timestamp(first) + pd.to_timedelta(rng.integers(730, size=16_000), "D")
                )
                for first, loss, understated in (
                    (start, (0.03, 0.05), 0),
                    (middle, (0.09, 0.15), later),
                )
            ]
            closed = counted(pd.concat(eras), quarters, **settings).windows
            kinds = set()
            for look in range(9, 17):
                day = closed[look - 1].window.end
                now = datetime.combine(day, time(), UTC)
                found = evaluate(ModelHistory(model, closed[:look], now, day, outcomes_through=day))
                kinds |= {str(signal.kind) for signal in found.signals.active}
            raised.update(kinds)
        print(f"  {name}: {dict(raised)}", flush=True)


BENCHMARKS = [
    *(rows_agree, public, right_score, broken_assumptions),
    *(verdicts, treated_alike, own_clinicians, findings, coverage, monitoring),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(b.__name__ for b in BENCHMARKS))
    parser.add_argument("--cohorts", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--survset", type=Path)
    options = parser.parse_args()
    for benchmark in BENCHMARKS:
        if benchmark.__name__ in options.names or not options.names:
            print(benchmark.__name__, flush=True)
            seeds = range(options.first_seed, options.first_seed + options.cohorts)
            benchmark([np.random.default_rng(seed) for seed in seeds], options)
