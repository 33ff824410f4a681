# Prometheus alert rules for `postern serve`, scraped as the job "postern". See docs/metrics.md.
groups:
  - name: postern
    rules:
      - alert: PosternDown
        expr: up{job="postern"} == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Without it, sandboxes are frozen and then stopped."

      - alert: PosternLogFailed
        expr: postern_log_failed == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its log, so it denies everything. Make room, then send SIGHUP."

      - alert: PosternRestarting
        expr: changes(postern_start_time_seconds[15m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."

      - alert: PosternFinding
        expr: increase(postern_findings_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A sandbox misused a credential. See `postern log --denied --code '*credential*'`."

      - alert: PosternManyDenials
        expr: |
          sum by (job, instance) (rate(postern_decisions_total{decision="deny"}[5m])) > 1
          and
          sum by (job, instance) (rate(postern_decisions_total{decision="deny"}[5m]))
            / sum by (job, instance) (rate(postern_decisions_total[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of decisions are denials. See `postern log --summary --denied --since 15m`."

      - alert: PosternUpstreamFailing
        expr: |
          rate(postern_errors_total[5m]) > 0.1
          and
          rate(postern_errors_total[5m]) / rate(postern_duration_seconds_count[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of what is allowed then fails. See `postern log --summary --failed --since 15m`."

      - alert: PosternLimitReached
        expr: sum by (job, instance) (rate(postern_denials_total{code=~"rate_limited|too_many_.*"}[5m])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "A sandbox stays at a limit. See `postern log --summary --code rate_limited --code 'too_many_*'`."
