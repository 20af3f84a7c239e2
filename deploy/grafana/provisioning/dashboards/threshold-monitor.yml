apiVersion: 1

providers:
  - name: threshold-monitor
    folder: Threshold monitor
    type: file
    options: {path: /etc/grafana/dashboards}
