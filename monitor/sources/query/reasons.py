"""Why a row is left out, or counted with a note, in the words that users read."""

from typing import Literal, NamedTuple

ROW_CUT_SHORT = "row cut short"
EXTRA_FIELDS = "row has extra fields"
TIME_MISSING = "time missing"
TIME_UNREADABLE = "time unreadable"
TIME_PLACEHOLDER = "time is a placeholder"
SCORE_MISSING = "score missing"
SCORE_UNREADABLE = "score unreadable"
OFF_SCALE = "score off its scale"
FLAG_MISSING = "treated flag missing"
FLAG_UNREADABLE = "treated flag unreadable"
TREATMENT_MISSING = "treatment time coded as missing"
TREATMENT_UNREADABLE = "treatment time unreadable"
TREATMENT_PLACEHOLDER = "treatment time is a placeholder"
EVENT_UNREADABLE = "treatment event unreadable"
TREATED_BEFORE = "treated before the score"
IN_RUN_IN = "first score in the run-in"
PATIENT_ROUNDED = "patient id rounded"
OUTCOME_MISSING = "outcome missing"
OUTCOME_UNREADABLE = "outcome unreadable"
OUTCOME_EARLIER = "an outcome before the score"
OUTCOME_PENDING = "outcome follow-up not ended"
OUTCOME_UNKNOWN = (OUTCOME_MISSING, OUTCOME_UNREADABLE, OUTCOME_EARLIER, OUTCOME_PENDING)


class Reason(NamedTuple):
    kind: Literal["rejected", "excluded"]
    phrase: str
    is_always_shown: bool = False
