# A trial stack that watches the demo's simulated hospital. Run ./make-secrets first.
name: threshold-monitor

x-monitor: &monitor
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  simulate:
    <<: *monitor
    command: [demo, --once, --folder, demo]
    volumes: ["monitor:/var/lib/threshold-monitor"]

  monitor:
    <<: *monitor
    restart: unless-stopped
    stop_grace_period: 45s
    ports: ["127.0.0.1:9742:9742"]
    volumes:
      - ./config.yaml:/etc/threshold-monitor/config.yaml:ro
      - monitor:/var/lib/threshold-monitor
    secrets: [store_password, monitor_password]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9742/readyz')"]
      interval: 15s
      start_period: 60s
    depends_on:
      simulate: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}
      mail: {condition: service_started}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: monitor
      POSTGRES_PASSWORD_FILE: /run/secrets/store_password
    volumes: ["postgres:/var/lib/postgresql/data"]
    secrets: [store_password]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, monitor]
      interval: 5s
      start_period: 60s

  # Grafana's login, once the daemon has made the table that it reads.
  reader-role:
    image: postgres:17
    user: postgres
    entrypoint: [sh, -c]
    command:
      - >-
        PGPASSWORD=$$(cat /run/secrets/store_password)
        GRAFANA_READER_PASSWORD=$$(cat /run/secrets/reader_password)
        psql --host postgres --username monitor --file /role.sql
    volumes: ["./grafana/role.sql:/role.sql:ro"]
    secrets: [store_password, reader_password]
    depends_on:
      monitor: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [monitor_password]

  grafana:
    image: grafana/grafana:12.0.2
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana_password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/models.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    secrets: [grafana_password, reader_password]
    depends_on:
      reader-role: {condition: service_completed_successfully}

  # Catches all mail and shows it in a browser.
  mail:
    image: axllent/mailpit:v1.27
    restart: unless-stopped
    ports: ["127.0.0.1:8025:8025"]

volumes: {monitor: {}, postgres: {}, prometheus: {}, grafana: {}}

secrets:
  store_password: {file: secrets/store_password}
  monitor_password: {file: secrets/monitor_password}
  reader_password: {file: secrets/reader_password}
  grafana_password: {file: secrets/grafana_password}
