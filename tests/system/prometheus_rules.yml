# For `promtool test rules`: each rule fires for the instance that is ill, and none for the one that is well.
rule_files: [../../deploy/prometheus/fleetstack.rules.yml]
evaluation_interval: 5m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="fleetstack", instance="ill"}', values: 0x90}
      - {series: 'up{job="fleetstack", instance="well"}', values: 1x90}
      - {series: 'fleetstack_healthy{instance="ill"}', values: 0x90}
      - {series: 'fleetstack_healthy{instance="well"}', values: 1x90}
      - {series: 'fleetstack_disk_free_bytes{instance="ill"}', values: 1000-1x90}
      - {series: 'fleetstack_disk_free_bytes{instance="well"}', values: 9000-1x90}
      - {series: 'process_open_fds{job="fleetstack", instance="ill"}', values: 900x90}
      - {series: 'process_max_fds{job="fleetstack", instance="ill"}', values: 1024x90}
      - {series: 'fleetstack_aggregator_oldest_pending_alert_seconds{instance="ill"}', values: 0+60x90}
      - {series: 'fleetstack_aggregator_alert_attempts_total{instance="ill", outcome="abandoned"}', values: 0x60 1x30}
      - {series: 'fleetstack_aggregator_alert_attempts_total{instance="well", outcome="failed"}', values: 0x60 1x30}
      - {series: 'fleetstack_aggregator_calls_total{instance="ill", method="Push", status="UNAVAILABLE"}', values: 0+1x90}
      - {series: 'fleetstack_aggregator_calls_total{instance="well", method="Push", status="OK"}', values: 0+1x90}
      - {series: 'fleetstack_aggregator_call_seconds_bucket{instance="ill", method="Push", le="10"}', values: 0+1x90}
      - {series: 'fleetstack_aggregator_call_seconds_bucket{instance="ill", method="Push", le="+Inf"}', values: 0+1x90}
      - {series: 'fleetstack_aggregator_agents_dropped_total{instance="ill", kind="crashes"}', values: 0x60 1x30}
      - {series: 'fleetstack_agent_spool_bytes{instance="ill"}', values: 60x90}
      - {series: 'fleetstack_agent_spool_limit_bytes{instance="ill"}', values: 100x90}
      - {series: 'fleetstack_agent_rate_hertz{instance="ill"}', values: 9.5x90}
      - {series: 'fleetstack_agent_configured_rate_hertz{instance="ill"}', values: 19x90}
      - {series: 'fleetstack_agent_rate_hertz{instance="well"}', values: 19x90}
      - {series: 'fleetstack_agent_configured_rate_hertz{instance="well"}', values: 19x90}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples: [{labels: '{instance="ill"}', value: 11}]
