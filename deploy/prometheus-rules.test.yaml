# promtool test rules deploy/prometheus-rules.test.yaml
rule_files:
  - prometheus-rules.yaml
evaluation_interval: 5m

tests:
  - name: A daily job stops, and a weekly one is not due yet
    interval: 5m
    input_series:
      - series: truerate_next_due_timestamp_seconds{project="daily"}
        values: 86400x600
      - series: truerate_next_due_timestamp_seconds{project="weekly"}
        values: 604800x600
    alert_rule_test:
      - {eval_time: 29h, alertname: TruerateNightMissed, exp_alerts: []}
      - eval_time: 31h
        alertname: TruerateNightMissed
        exp_alerts:
          - exp_labels: {project: daily, severity: critical}
            exp_annotations: {summary: No night of daily has succeeded in time.}

  - name: One job has only ever failed
    interval: 5m
    input_series:
      - series: truerate_last_attempt_timestamp_seconds{project="new"}
        values: 0x100
      - series: truerate_state{project="new", state="attention"}
        values: 1x100
      - series: truerate_last_attempt_timestamp_seconds{project="well"}
        values: 0x100
      - series: truerate_last_success_timestamp_seconds{project="well"}
        values: 0x100
      - series: truerate_state{project="well", state="attention"}
        values: 0x100
    alert_rule_test:
      - eval_time: 7h
        alertname: TruerateNeverSucceeded
        exp_alerts:
          - exp_labels: {project: new, severity: critical}
            exp_annotations: {summary: No night of new is known to have succeeded.}
      - eval_time: 2h
        alertname: TruerateNeedsAttention
        exp_alerts:
          - exp_labels: {project: new, state: attention, severity: warning}
            exp_annotations: {summary: new needs attention. Run truerate status.}

  - name: The metrics are gone
    alert_rule_test:
      - eval_time: 31h
        alertname: TruerateMetricsAbsent
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: There are no metrics from truerate, so a missed night would go unseen.
