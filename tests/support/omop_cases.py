"""The boundaries of the cohort's rules: one person for each, and what must become of them."""

from dataclasses import dataclass, field

import pytest

from tests.support import omop as o

AGE = "age outside 40 to 79"
UNOBSERVED = "not under observation that day"
ASCVD, DIABETES = "earlier ASCVD", "earlier diabetes"
ON_STATIN = "a statin in the 365 days before"
NO_PRESSURE = "no systolic pressure in the 365 days before"
NO_LIPID = "a lipid in an unknown unit, or impossible"
CHOLESTEROL, HDL = "total cholesterol outside 130 to 320", "HDL outside 20 to 100"
PRESSURE = "systolic pressure outside 90 to 200"
REPEAT = "an eligible screen in the 365 days before"
NO_SCREEN = "no screen"


@dataclass
class Case:
    """The person has a screen on day 0, unless `records` is to give them their own."""

    records: object = None
    excluded: str | None = None
    expect: dict = field(default_factory=dict)
    person: dict = field(default_factory=dict)
    lipids: dict | None = field(default_factory=dict)
    pressure: bool = True


def who(excluded=None, expect=(), **person):
    return Case(None, excluded, dict(expect), person=person)


def given(records, excluded=None, **expect):
    return Case(records, excluded, expect)


def lipids(cholesterol, hdl, unit=o.MG, excluded=None, expect=()):
    values = {"cholesterol": cholesterol, "hdl": hdl, "unit": unit}
    return Case(None, excluded, dict(expect), lipids=values)


def pressures(*readings, excluded=None, **expect):
    return Case(lambda p: [p.pressure(*r) for r in readings], excluded, expect, pressure=False)


def smoking(*answers, **expect):
    return given(lambda p: [p.observation(o.SMOKING, *answer) for answer in answers], **expect)


def drug(concept, day, until=None, excluded=None, **expect):
    return given(lambda p: p.drug(concept, day, until), excluded, **expect)


def condition(concept, day, excluded=None, **expect):
    return given(lambda p: p.condition(concept, day), excluded, **expect)


CASES = {
    # The guideline's worked example, at 55.
    "plain": who(expect={"risk": 0.0205444994222422, "age": 55, "statin_started_on": None}),
    "40 today": who(born=(1975, 6, 15), expect={"age": 40}),
    "40 tomorrow": who(AGE, born=(1975, 6, 16)),
    "80 tomorrow": who(born=(1935, 6, 16), expect={"age": 79}),
    "80 today": who(AGE, born=(1935, 6, 15)),
    "birth year alone": who(born=(1960,), expect={"age": 54, "birthday_unknown": 1}),
    "birth time": who(
        born=(1960, None, None, "1960-06-15 23:00:00"), expect={"age": 55, "birthday_unknown": 0}
    ),
    "observed from today": who(observed=(0, 10), expect={"days_followed": 10}),
    "observed until today": who(observed=(-10, 0), expect={"days_followed": 0}),
    "observed from tomorrow": who(UNOBSERVED, observed=(1, 10)),
    "observed until yesterday": who(UNOBSERVED, observed=(-10, -1)),
    "never observed": who(UNOBSERVED, observed=None),
    "overlapping periods": given(lambda p: p.observed(-10, 10), days_followed=3652),
    "sex unknown": who("sex neither female nor male", sex=0),
    "Black man": who(sex=o.MALE, race=o.BLACK, expect={"race": "Black or African American"}),
    "Asian": who(race=o.ASIAN, expect={"race": "Asian", "risk": 0.0205444994222422}),
    "race unknown": who(race=0, expect={"race": "Other or unknown", "risk": 0.0205444994222422}),
    "Hispanic": who(ethnicity=o.HISPANIC, expect={"ethnicity": "Hispanic or Latino"}),
    "lowest lipids": lipids(130, 20),
    "highest lipids": lipids(320, 100),
    "cholesterol 129": lipids(129, 50, excluded=CHOLESTEROL),
    "cholesterol 321": lipids(321, 50, excluded=CHOLESTEROL),
    "HDL 19": lipids(213, 19, excluded=HDL),
    "HDL 101": lipids(213, 101, excluded=HDL),
    "mmol/L": lipids(5.5, 1.3, o.MMOL, expect={"total_cholesterol": 212.685, "hdl": 50.271}),
    "mmol/L at the ends": lipids(320 / 38.67, 20 / 38.67, o.MMOL, expect={"hdl": 20}),
    "mmol/L past the end": lipids(8.3, 1.3, o.MMOL, CHOLESTEROL),
    "no unit, mg/dL": lipids(213, 50, None, expect={"hdl": 50, "unit_missing": 1}),
    "no unit, mmol/L": lipids(5.5, 1.3, 0, expect={"hdl": 50.271, "unit_missing": 1}),
    "another unit": lipids(2.1, 0.5, 8636, NO_LIPID),
    "mg/dL labelled mmol/L": lipids(213, 50, o.MMOL, NO_LIPID),
    "zero": lipids(213, 0, excluded=NO_LIPID),
    "no HDL value": lipids(213, None, excluded=NO_SCREEN),
    "lipids a day apart": Case(
        lambda p: p.measured(o.CHOLESTEROL, 213, 0, o.MG, provider=p.id).measured(o.HDL, 50, 1),
        NO_SCREEN,
        lipids=None,
    ),
    "duplicate rows": given(lambda p: p.screened(), total_cholesterol=213, systolic_pressure=120),
    "two panels in a day": given(lambda p: p.lipids(0, 223, 54), total_cholesterol=218, hdl=52),
    "a ratio below the HDL concept": given(lambda p: p.measured(o.RATIO, 4.2), hdl=50),
    "a panel and a typing error": given(lambda p: p.lipids(0, 21300, -1), total_cholesterol=213),
    "pressure on day -365": pressures((-365, 133.33), systolic_pressure=133.33),
    "pressure on day -366": pressures((-366, 130, "23:59"), excluded=NO_PRESSURE),
    "pressure on day 1": pressures((1, 130), excluded=NO_PRESSURE),
    "latest pressure": pressures((-30, 150), (-3, 140), (-90, 110), systolic_pressure=140),
    "latest of a day": pressures((0, 110, "08:00"), (0, 140, "15:30"), systolic_pressure=140),
    "lowest of one time": pressures((0, 150), (0, 130), systolic_pressure=130),
    "pressure that is no reading": pressures((-9, 140), (0, 0), (0, None), systolic_pressure=140),
    "pressure 90": pressures((0, 90)),
    "pressure 200": pressures((0, 200)),
    "pressure 89": pressures((-9, 120), (0, 89), excluded=PRESSURE),
    "pressure 201": pressures((0, 201), excluded=PRESSURE),
    "antihypertensive today": drug(o.PRESSURE_PILL, 0, antihypertensive="Yes"),
    "antihypertensive tomorrow": drug(o.PRESSURE_PILL, 1, antihypertensive="No"),
    "antihypertensive until day -365": drug(o.PRESSURE_PILL, -900, -365, antihypertensive="Yes"),
    "antihypertensive on day -366": drug(o.PRESSURE_PILL, -366, antihypertensive="No"),
    "smoking unknown": smoking((-5, 0), smoker="No", smoking_unknown=1),
    "smoked long ago": smoking((-3000, o.SMOKER), smoker="Yes", smoking_unknown=0),
    "quit": smoking((-50, o.SMOKER), (0, o.FORMER), smoker="No", smoking_unknown=0),
    "smokes from tomorrow": smoking((-50, o.NEVER), (1, o.SMOKER), smoker="No"),
    "two answers in a day": smoking((0, o.SMOKER), (0, o.NEVER), smoker="Yes"),
    "status as the observation": given(lambda p: p.observation(42709996, -5), smoker="Yes"),
    "answer to another question": given(lambda p: p.observation(1, -5, o.SMOKER), smoker="No"),
    "nicotine dependence": condition(4209423, -5, smoker="Yes"),
    "infarction long ago": condition(o.HEART_ATTACK, -9000, ASCVD),
    "infarction today": condition(o.HEART_ATTACK, 0, ASCVD),
    "history of infarction": given(lambda p: p.observation(4163874, -5), ASCVD),
    "history as a value": given(lambda p: p.observation(1340204, -5, o.HEART_ATTACK), ASCVD),
    "family history": given(lambda p: p.observation(4167217, -5, o.HEART_ATTACK)),
    "bypass": given(lambda p: p.add("procedure_occurrence", 4336464, o.on(-5)), ASCVD),
    "diabetes": condition(o.TYPE_2, -1, DIABETES),
    "diabetes tomorrow": condition(o.TYPE_2, 1),
    "diabetes in pregnancy": condition(o.IN_PREGNANCY, -4000),
    "suspected diabetes": condition(o.SCREENING, -5),
    "statin on day -1": drug(o.STATIN, -1, excluded=ON_STATIN),
    "statin on day -365": drug(o.STATIN, -365, excluded=ON_STATIN),
    "statin on day -366": drug(o.STATIN, -366, statin_started_on=None),
    "statin until day -365": drug(o.STATIN, -2000, -365, ON_STATIN),
    "statin that ends before it starts": drug(o.STATIN, -5, -900, ON_STATIN),
    "statin on day 0": drug(o.STATIN, 0, statin_started_on=o.on(0)),
    "statin on day 180": drug(o.STATIN, 180, statin_started_on=o.on(180)),
    "statin on day 181": drug(o.STATIN, 181, statin_started_on=o.on(181)),
    "refills": given(
        lambda p: [p.drug(o.STATIN, day) for day in (200, 20, 20, 110)], statin_started_on=o.on(20)
    ),
    "branded statin": drug(o.BRANDED, 5, statin_started_on=o.on(5)),
    "ingredient": drug(o.ATORVASTATIN, 5, statin_started_on=o.on(5)),
    "combination": drug(o.COMBINATION, 0, statin_started_on=o.on(0), antihypertensive="Yes"),
    "aspirin": drug(o.ASPIRIN, 5, statin_started_on=None),
    "screened on day -365": given(lambda p: p.screened(-365), REPEAT),
    "screened on day -366": given(lambda p: p.screened(-366)),
    "an ineligible screen before": given(lambda p: p.screened(-30, cholesterol=400)),
    "a repeat before": given(lambda p: p.screened(-600).screened(-300), REPEAT),
    "event tomorrow": condition(o.HEART_ATTACK, 1, ascvd_event=1, days_followed=1),
    "event at ten years": condition(o.HEART_ATTACK, 3652, ascvd_event=1, days_followed=3652),
    "event past ten years": condition(o.HEART_ATTACK, 3653, ascvd_event=0, days_followed=3652),
    "old infarction is no event": condition(o.OLD_INFARCTION, 50, ascvd_event=0),
    "death by infarction": given(
        lambda p: p.add("death", o.on(70), o.HEART_ATTACK), ascvd_event=1, days_followed=70
    ),
    "event after observation": Case(
        lambda p: p.condition(o.HEART_ATTACK, 101),
        expect={"ascvd_event": 0, "days_followed": 100},
        person={"observed": (-10, 100)},
    ),
}


def boundary_warehouse():
    """The warehouse, and each case's clinician: the one mark that a screen carries out."""
    warehouse, clinicians = o.Warehouse(), {}
    for name, case in CASES.items():
        person = warehouse.person(**case.person)
        clinicians[name] = str(person.id)
        if case.lipids is not None:
            person.lipids(**case.lipids, provider=person.id)
        if case.pressure:
            person.pressure()
        if case.records:
            case.records(person)
    return warehouse, clinicians


def assert_as_expected(name, screens, clinicians):
    case, screen = CASES[name], screens.get((clinicians[name], o.INDEX))
    assert (screen["exclusion"] if screen else NO_SCREEN) == case.excluded, name
    for column, value in case.expect.items():
        expected = pytest.approx(value, rel=1e-12) if isinstance(value, float) else value
        assert screen[column] == expected, (name, column)
