"""OHDSI's tobacco concepts, in each of the ways that warehouses record them."""

import pytest

from tests.support import omop as o

FINDINGS, NOT_NOW, NEVER_USED, USER, CIGARETTES, HISTORY = (
    903652,
    903651,
    903653,
    903654,
    903657,
    1340204,
)
VAPING, PASSIVE, HEAVY, PIPE = 903655, 903656, 903661, 903663
PACK_YEARS, LOCAL_QUESTION = 2_000_000_101, 2_000_000_102  # made up
VOCABULARY = {
    CIGARETTES: ("Cigarette smoker", [USER, FINDINGS]),
    HEAVY: ("Heavy cigarette smoker", [CIGARETTES, USER, FINDINGS]),
    PIPE: ("Pipe smoker", [USER, FINDINGS]),
    PASSIVE: ("Passive smoker", [USER, FINDINGS]),
    VAPING: ("Electronic cigarette smoker", [USER, FINDINGS]),
    PACK_YEARS: ("Cigarette pack-years", []),
}
# The records, as (concept, day, value); then whether a smoker, and whether that is unknown.
CASES = {
    "as the observation": ([(CIGARETTES, -9)], "Yes", 0),
    "as the answer": ([(FINDINGS, -9, CIGARETTES)], "Yes", 0),
    "a descendant": ([(FINDINGS, -9, HEAVY)], "Yes", 0),
    "a pipe": ([(PIPE, -9)], "Yes", 0),
    "of no stated kind": ([(USER, -9)], "Yes", 0),
    "never": ([(FINDINGS, -9, NEVER_USED)], "No", 0),
    "has quit": ([(o.SMOKING, -90, o.SMOKER), (NOT_NOW, -9)], "No", 0),
    "has quit, as the answer": ([(CIGARETTES, -90), (FINDINGS, -9, NOT_NOW)], "No", 0),
    "a history alone": ([(HISTORY, -9, CIGARETTES)], "No", 0),
    "a history, after smoking": ([(CIGARETTES, -90), (HISTORY, -9, CIGARETTES)], "No", 0),
    "has restarted": ([(HISTORY, -9, CIGARETTES), (CIGARETTES, -9)], "Yes", 0),
    "a history of something else": ([(CIGARETTES, -90), (HISTORY, -9, o.ASPIRIN)], "Yes", 0),
    "passive": ([(PASSIVE, -9)], "No", 1),
    "electronic": ([(FINDINGS, -9, VAPING)], "No", 1),
}


def warehouse():
    cdm = o.Warehouse()
    for concept, (name, ancestors) in VOCABULARY.items():
        cdm.add("concept", concept, name)
        for ancestor in [concept, *ancestors]:
            cdm.add("concept_ancestor", ancestor, concept)
    return cdm


@pytest.fixture(scope="module")
def screens(postgres):
    cdm = warehouse()
    for clinician, (records, *_) in enumerate(CASES.values(), 1):
        person = cdm.person(sex=o.MALE).screened(provider=clinician).drug(o.STATIN, 5)
        for record in records:
            person.observation(*record)
    found = o.screens_of(o.study_of(cdm.into_postgres(postgres.new_database())))
    return {name: found[str(clinician), o.INDEX] for clinician, name in enumerate(CASES, 1)}


@pytest.mark.parametrize("name", CASES)
def test_the_latest_status_decides(screens, name):
    assert (screens[name]["smoker"], screens[name]["smoking_unknown"]) == CASES[name][1:]


def test_smoking_takes_a_55_year_old_across_the_cut_off(screens):
    assert screens["as the answer"]["risk"] == pytest.approx(0.100, abs=0.0005)
    assert screens["has quit"]["risk"] == pytest.approx(0.054, abs=0.0005)


@pytest.mark.parametrize("record", [(PACK_YEARS, -9), (LOCAL_QUESTION, -9, CIGARETTES)])
@pytest.mark.parametrize(("known", "is_said"), [(40, True), (60, False)])
def test_unused_tobacco_records_are_named_if_most_statuses_are_unknown(
    tmp_path, record, known, is_said
):
    cdm = warehouse()
    for number in range(100):
        person = cdm.person().screened().drug(o.STATIN, 5)
        for _ in range(3):
            person.observation(*((NEVER_USED, -9) if number < known else record))
    notices = " ".join(o.counted(o.study_of(cdm.into_sqlite(tmp_path / "cdm.db"))).notices)
    assert (f"tobacco that were not used (concepts {record[0]})" in notices) == is_said
