# Replicas export the same results, so rules on results aggregate by model. `last_over_time`
# keeps a standing alert firing through a restart of the daemon or the store.
groups:
  - name: threshold-monitor-findings
    rules:
      - alert: ThresholdMonitorDrift
        expr: |
          max by (model, kind) (last_over_time(threshold_monitor_alert{
            kind=~"drift|subgroup_.*|calibration_drift|alert_fatigue"}[1h])) == 1
          unless on (model, kind) last_over_time(threshold_monitor_alert_acknowledged[1h]) == 1
          unless on (model) last_over_time(threshold_monitor_silenced_until_timestamp_seconds[1h]) > time()
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }}: the {{ $labels.kind }} alarm stands."
          runbook: docs/how-to/runbook.md#thresholdmonitordrift

      - alert: ThresholdMonitorDataFault
        expr: |
          max by (model, kind) (last_over_time(threshold_monitor_alert{
            kind=~"stalled_source|treatment_silent|volume_collapse|rejected_rows"}[1h])) == 1
          unless on (model, kind) last_over_time(threshold_monitor_alert_acknowledged[1h]) == 1
          unless on (model) last_over_time(threshold_monitor_silenced_until_timestamp_seconds[1h]) > time()
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }}: the data shows {{ $labels.kind }}."
          runbook: docs/how-to/runbook.md#thresholdmonitordatafault

  - name: threshold-monitor-service
    rules:
      - alert: ThresholdMonitorDown
        expr: up{job="threshold-monitor"} == 0 or absent(up{job="threshold-monitor"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The daemon cannot be scraped."
          runbook: docs/how-to/runbook.md#thresholdmonitordown

      - alert: ThresholdMonitorStoreDown
        expr: threshold_monitor_store_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its store."
          runbook: docs/how-to/runbook.md#thresholdmonitorstoredown

      - alert: ThresholdMonitorCycleFailing
        expr: min by (model) (threshold_monitor_last_cycle_successful) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }}: cycles have failed for an hour."
          runbook: docs/how-to/runbook.md#thresholdmonitorcyclefailing

      - alert: ThresholdMonitorResultsStale
        expr: time() - max by (model) (threshold_monitor_cycle_due_timestamp_seconds) > 6 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }}: the scheduled cycle is over six hours late."
          runbook: docs/how-to/runbook.md#thresholdmonitorresultsstale

      - alert: ThresholdMonitorMailWaiting
        expr: |
          time() - min by (model) (threshold_monitor_mail_waiting_since_timestamp_seconds) > 2 * 3600
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.model "The committee pack" }}: mail has waited for over two hours.'
          runbook: docs/how-to/runbook.md#thresholdmonitormailwaiting

      - alert: ThresholdMonitorMailRefused
        expr: max by (model) (threshold_monitor_mail_failed) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.model "The committee pack" }}: the mail server refused an owner for good.'
          runbook: docs/how-to/runbook.md#thresholdmonitormailrefused

      - alert: ThresholdMonitorReloadRefused
        expr: threshold_monitor_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a new config and runs on the old one."
          runbook: docs/how-to/runbook.md#thresholdmonitorreloadrefused
