# A sepsis model that scores every inpatient all day. Orders and transfers are in tables of their own.
models:
  sepsis:
    source:
      url: ${WAREHOUSE_URL}      # a role with SELECT rights alone
      table: model_scores
      where: {model: sepsis}
    columns: {time: scored_at, score: score, patient: encounter_id, version: model_version}
    events:
      treatment: {table: orders, time: ordered_at, where: {order_type: [LACTATE, BLOOD CULTURE]}}
      outcome: {table: transfers, time: transferred_at, patient: csn}
    reading: {repeats: stream}
    follow_up: 6h
    outcome_follow_up: 48h
    timezone: America/Chicago
    groups: [ward]
    baseline: {start: 2024-01-01, end: 2025-01-01}
    operating_point: 6%
    guidelines: [7.5%]           # a cut-off to compare, besides the round ones
