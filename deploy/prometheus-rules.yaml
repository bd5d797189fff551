# Alerting rules for the metrics that the `metrics` setting publishes. They hold for any schedule.
groups:
  - name: truerate
    rules:
      # Six hours cover the CronJob's retries and its deadline of four.
      - alert: TruerateNightMissed
        expr: time() - truerate_next_due_timestamp_seconds > 6 * 3600
        labels:
          severity: critical
        annotations:
          summary: "No night of {{ $labels.project }} has succeeded in time."

      - alert: TruerateNeverSucceeded
        expr: truerate_last_attempt_timestamp_seconds unless truerate_last_success_timestamp_seconds
        for: 6h
        labels:
          severity: critical
        annotations:
          summary: "No night of {{ $labels.project }} is known to have succeeded."

      # A Pushgateway forgets its metrics when it restarts, unless it has --persistence.file.
      - alert: TruerateMetricsAbsent
        expr: absent(truerate_last_attempt_timestamp_seconds)
        for: 30h
        labels:
          severity: warning
        annotations:
          summary: "There are no metrics from truerate, so a missed night would go unseen."

      - alert: TruerateNeedsAttention
        expr: truerate_state{state="attention"} == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.project }} needs attention. Run truerate status."
