# Alerting rules for Prometheus, for jobs whose names start with "fleetstack". See docs/monitoring.md.
groups:
  - name: fleetstack
    rules:
      - alert: FleetstackDown
        expr: up{job=~"fleetstack.*"} == 0
        for: 5m
        labels: {severity: error}
        annotations: {summary: "{{ $labels.instance }} does not answer"}

      - alert: FleetstackUnhealthy
        expr: fleetstack_healthy == 0
        for: 5m
        labels: {severity: error}
        annotations: {summary: "{{ $labels.instance }} cannot do its job; its /healthz says why"}

      - alert: FleetstackDiskFilling
        expr: predict_linear(fleetstack_disk_free_bytes[6h], 24 * 3600) < 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "The disk of {{ $labels.instance }} will be full within a day"}

      - alert: FleetstackDescriptorsShort
        expr: process_open_fds{job=~"fleetstack.*"} > 0.8 * process_max_fds
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is near its limit on open files"}

  - name: fleetstack-aggregator
    rules:
      - alert: FleetstackAlertsStuck
        expr: fleetstack_aggregator_oldest_pending_alert_seconds > 600
        labels: {severity: error}
        annotations: {summary: "{{ $labels.channel }} takes no alerts; run 'fleetstack alerts'"}

      - alert: FleetstackAlertsAbandoned
        expr: increase(fleetstack_aggregator_alert_attempts_total{outcome="abandoned"}[1h]) > 0
        labels: {severity: error}
        annotations: {summary: "An alert never reached {{ $labels.channel }}; run 'fleetstack alerts'"}

      - alert: FleetstackPushesRefused
        expr: rate(fleetstack_aggregator_calls_total{method="Push", status!="OK"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Agents are refused with {{ $labels.status }}; read the aggregator's log"}

      - alert: FleetstackIngestSlow
        expr: histogram_quantile(0.99, rate(fleetstack_aggregator_call_seconds_bucket{method="Push"}[10m])) > 2.5
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} takes seconds to store a batch"}

      - alert: FleetstackCrashesDropped
        expr: increase(fleetstack_aggregator_agents_dropped_total{kind="crashes"}[1h]) > 0
        labels: {severity: error}
        annotations: {summary: "An agent has dropped crashes; run 'fleetstack hosts'"}

  - name: fleetstack-agent
    rules:
      - alert: FleetstackSpoolFilling
        expr: fleetstack_agent_spool_bytes > 0.5 * fleetstack_agent_spool_limit_bytes
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The spool of {{ $labels.instance }} is over half full"}

      - alert: FleetstackRateLowered
        expr: fleetstack_agent_rate_hertz < fleetstack_agent_configured_rate_hertz
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} samples less often, to keep its budget"}
