# The least that works: one exported file with a treatment flag.
# Put the file beside this one, or change the path.
models:
  statin-pce:
    source: {file: decisions.csv}
    columns: {time: screened_at, score: pce_risk, treated: treated}
    baseline: {start: 2020-01-01, end: 2022-01-01}
    # The extract is complete before this day, so it is never reported as stalled.
    data_through: 2025-01-01
    operating_point: 7.5%
