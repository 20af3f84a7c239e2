apiVersion: 1

# The dashboards find these by their uid.
datasources:
  - name: Prometheus
    uid: threshold-monitor-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData: {timeInterval: 30s}

  - name: Threshold history
    uid: threshold-monitor-history
    type: grafana-postgresql-datasource
    url: postgres:5432
    user: threshold_monitor_reader
    jsonData: {database: monitor, sslmode: disable, postgresVersion: 1500, maxOpenConns: 5}
    secureJsonData:
      password: $__file{/run/secrets/reader_password}
