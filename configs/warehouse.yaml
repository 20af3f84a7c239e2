# A live warehouse table, a PostgreSQL store, and mail to the model's owners.
store: ${STORE_URL}              # postgresql://monitor:...@host/monitor
listen: 127.0.0.1:9742
email:
  host: smtp.example.org
  port: 587
  sender: monitor@example.org
  username: monitor
  password: ${SMTP_PASSWORD}
models:
  statin-pce:
    source:
      url: ${WAREHOUSE_URL}      # a role with SELECT rights alone
      table: statin_decisions
    columns:
      time: screened_at
      score: pce_risk
      treated_at: statin_started_at
    groups: [sex, race]
    follow_up: 180d
    window: month
    baseline: {start: 2020-01-01, end: 2022-01-01}
    operating_point:
      - {from: 2020-01-01, value: 10%}
      - {from: 2022-01-01, value: 7.5%}
    guidelines: [5%, 7.5%, 20%]
    owners: [owner@example.org]
    schedule: "0 6 * * *"
