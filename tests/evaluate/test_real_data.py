from datetime import UTC, date, datetime

import pytest

from monitor.counts import EVERYONE
from monitor.evaluate.signals.types import SignalKind
from monitor.pipeline.cycle import run_cycle
from monitor.store import Store
from tests.support.hospital import model_of
from tests.support.programs import shared_data


def verdicts(folder, file, score, baseline, through, **settings):
    model = model_of(
        source={"file": shared_data(file)},
        columns={"time": "date", "score": score, "treated": "treated"},
        baseline=dict(zip(("start", "end"), baseline, strict=True)),
        data_through=through,
        groups="sex, race",
        **settings,
    )
    with Store.open(f"sqlite:///{folder}/state.db") as store:
        return run_cycle(model, store, datetime(2026, 1, 1, tzinfo=UTC)).findings.signals


@pytest.mark.parametrize(("score", "scale"), [("risk", "probability"), ("apache", "points")])
def test_the_pause_in_support_is_a_data_fault_and_no_drift(tmp_path, score, scale):
    baseline = "1989-06-01", "1991-01-01"
    signals = verdicts(
        tmp_path,
        "support_icu.csv",
        score,
        baseline,
        "1994-02-01",
        scale=scale,
        operating_point=None,
    )
    assert [window.start for window in signals.faults] == [date(1991, m, 1) for m in range(7, 13)]
    assert not any(signals.drift.values())
    assert not signals.active


@pytest.mark.parametrize("window", ["month", "year"])
def test_the_rise_of_statins_in_nhanes_is_drift_and_its_gaps_are_no_fault(tmp_path, window):
    baseline = "1999-01-01", "2005-01-01"
    signals = verdicts(tmp_path, "nhanes_statins.csv", "pce", baseline, "2021-01-01", window=window)
    (signal,) = signals.active
    assert (signal.kind, signal.level) == (SignalKind.DRIFT, EVERYONE)
    assert signal.change.practice_per_1000.low > 0
    assert not signals.faults
