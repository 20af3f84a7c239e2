# The daemon's config in the Compose stack. Replace the model with your own.
store: postgresql://monitor:${file:/run/secrets/store_password}@postgres/monitor
listen: 0.0.0.0:9742
access:
  username: monitor
  password: ${file:/run/secrets/monitor_password}
email:
  host: mail
  port: 1025
  security: none
  sender: monitor@example.org

models:
  simulated-statin:
    source:
      url: sqlite:////var/lib/threshold-monitor/demo/warehouse.db
      table: decisions
    columns: {time: screened_at, score: pce_risk, treated_at: statin_started_at, outcome: ascvd}
    groups: [sex, race]
    follow_up: 180d
    outcome_follow_up: 0
    data_through: 2021-07-01
    window: quarter
    baseline: {start: 2009-01-01, end: 2013-01-01}
    operating_point: {from: 2013-01-01, value: 7.5%}
    owners: [owner@example.org]
