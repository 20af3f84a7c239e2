from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.windows import Window
from tests.support.hospital import CHANGE, START, Practice, after, judge, model_of, simulate

PRACTICES = st.builds(
    Practice,
    monthly=st.sampled_from([0, 1, 15, 400, 400, 50_000]),
    mu=st.sampled_from([-3.5, -3.5, -8, 2]),
    sigma=st.sampled_from([1e-3, 0.05, 1.1, 1.1]),
    slope=st.sampled_from([0.7, 0.7, 0, -1, 40]),
    shift=st.sampled_from([0, 0, 1, -30, 30]),
    outcome_shift=st.sampled_from([0, 2, -30]),
    rejected=st.sampled_from([0, 0, 3]),
    clinicians=st.sampled_from([{}, {1: 0}, {-5: -1, 7: 1}]),
)
COLUMNS = {"time": "time", "score": "score", "treated_at": "treated_at", "outcome": "outcome"}


@pytest.mark.filterwarnings("error")
@settings(max_examples=60)
@given(
    before=PRACTICES,
    later=PRACTICES,
    other=PRACTICES,
    window=st.sampled_from(["week", "month", "month", "quarter", "year"]),
    follow_up=st.sampled_from(["7d", "180d"]),
    accepted=st.sampled_from([[], [], [Window(date(2022, 7, 1), date(2023, 7, 1))]]),
    seen=st.sampled_from([0.1, 0.5, 0.78, 1, 1]),
)
def test_any_record_gets_a_verdict_in_finite_numbers(
    before, later, other, window, follow_up, accepted, seen
):
    model = model_of(
        columns=COLUMNS,
        window=window,
        follow_up=follow_up,
        outcome_follow_up="30d",
        groups="group",
        alarms={"tolerance": "5%"},
    )
    levels = {"b": other, "a": lambda day: before if day < CHANGE else later}
    record = replace(simulate(0, levels, model, years=4), accepted=accepted)
    record = after(record, max(1, round(seen * 4 * model.window.per_year)))
    signals = judge(record)
    assert not {signal.kind for signal in signals.active} & signals.cannot_judge.keys()
    assert all(w.end > model.baseline.end for stood in signals.drift.values() for w in stood)
    for signal in signals.active:
        assert START < signal.raised <= record.horizon
        if change := signal.change:
            practice = change.practice_per_1000
            assert np.isfinite([change.log_odds, change.mix_per_1000]).all()
            assert practice.low <= practice.value <= practice.high
