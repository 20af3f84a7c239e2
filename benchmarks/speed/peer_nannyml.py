"""NannyML: monthly drift of score and treatment, and four measures against the outcome."""

import os
import sys

os.environ |= {"NML_DISABLE_USAGE_LOGGING": "1", "DO_NOT_TRACK": "1"}

import nannyml
import pandas as pd

frame = pd.read_parquet(sys.argv[1], columns=["scored_at", "score", "treated", "outcome"])
frame["flagged"] = (frame.score >= 0.075).astype(int)
in_baseline = frame.scored_at < "2022-01-01"
by_month = {"timestamp_column_name": "scored_at", "chunk_period": "M"}
calculators = [
    nannyml.UnivariateDriftCalculator(
        ["score", "treated"], treat_as_categorical=["treated"], **by_month
    ),
    nannyml.PerformanceCalculator(
        metrics=["roc_auc", "precision", "recall", "specificity"],
        y_true="outcome",
        y_pred="flagged",
        y_pred_proba="score",
        problem_type="classification_binary",
        **by_month,
    ),
]
for calculator in calculators:
    print(calculator.fit(frame[in_baseline]).calculate(frame[~in_baseline]).to_df().shape)
