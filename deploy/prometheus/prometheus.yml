global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  # The rules and dashboards find the daemon by this job name.
  - job_name: threshold-monitor
    basic_auth: {username: monitor, password_file: /run/secrets/monitor_password}
    static_configs:
      - targets: ["monitor:9742"]
