# promtool test rules deploy/alerts_test.yaml
# Each alert is silent after 59 minutes, and fires after 100.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'spillway_redis_up{instance="a"}', values: 1x60 0x60}
      - {series: 'spillway_redis_up{instance="b"}', values: 0x120}
    alert_rule_test:
      - {alertname: SpillwayDown, eval_time: 59m}
      - alertname: SpillwayDown
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No worker is running and able to reach Redis, so nothing is sent."}
  - interval: 1m
    input_series:
      - {series: 'spillway_queue_workers{queue="q"}', values: 0x120}
      - {series: 'spillway_queue_jobs{queue="q",state="waiting"}', values: 0x60 5x60}
    alert_rule_test:
      - {alertname: SpillwayQueueHasNoWorker, eval_time: 59m}
      - alertname: SpillwayQueueHasNoWorker
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: critical, queue: q}
            exp_annotations: {summary: "Jobs wait in q, and no worker has it in its config."}
  - interval: 1m
    input_series:
      - {series: 'spillway_queue_circuit_open{queue="q"}', values: 0x58 1 0 1x60}
    alert_rule_test:
      - {alertname: SpillwayCircuitOpen, eval_time: 59m}
      - alertname: SpillwayCircuitOpen
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: critical, queue: q}
            exp_annotations: {summary: "The provider of q is down or refuses the account. Its jobs wait."}
  - interval: 1m
    input_series:
      - {series: 'spillway_queue_held_tenants{queue="q"}', values: 0x40 2x80}
    alert_rule_test:
      - {alertname: SpillwayTenantsHeld, eval_time: 59m}
      - alertname: SpillwayTenantsHeld
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: warning, queue: q}
            exp_annotations: {summary: "Tenants of q have been backing off for half an hour."}
  - interval: 1m
    input_series:
      - {series: 'spillway_queue_jobs{queue="q",state="dead",instance="a"}', values: 7x90 8x30}
    alert_rule_test:
      - {alertname: SpillwayJobsDying, eval_time: 59m}
      - alertname: SpillwayJobsDying
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: warning, queue: q}
            exp_annotations: {summary: "Jobs in q have gone dead. The dashboard has their errors."}
  - interval: 1m
    input_series:
      - {series: 'spillway_queue_finished_total{queue="q",state="expired"}', values: 7x90 8x30}
    alert_rule_test:
      - {alertname: SpillwayJobsExpiring, eval_time: 59m}
      - alertname: SpillwayJobsExpiring
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: warning, queue: q}
            exp_annotations: {summary: "Jobs in q expired before they could start."}
  - interval: 1m
    input_series:
      - {series: 'spillway_queue_oldest_wait_seconds{queue="q"}', values: 0+60x120}
    alert_rule_test:
      - {alertname: SpillwayLongWait, eval_time: 59m}
      - alertname: SpillwayLongWait
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: warning, queue: q}
            exp_annotations: {summary: "A job in q has waited over an hour."}
  - interval: 1m
    input_series:
      - {series: 'spillway_queue_quota_used{queue="q",quota="100/day"}', values: 90x60 91x60}
      - {series: 'spillway_queue_quota_limit{queue="q",quota="100/day"}', values: 100x120}
    alert_rule_test:
      - {alertname: SpillwayQuotaNearlySpent, eval_time: 59m}
      - alertname: SpillwayQuotaNearlySpent
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: info, queue: q, quota: 100/day}
            exp_annotations: {summary: "q has used over 90% of 100/day."}
  - interval: 1m
    input_series:
      - {series: 'spillway_worker_attempts_total{queue="q"}', values: 0+100x120}
      - {series: 'spillway_worker_handbacks_total{queue="q"}', values: 0+1x60 70+10x60}
    alert_rule_test:
      - {alertname: SpillwayMissingSlots, eval_time: 59m}
      - alertname: SpillwayMissingSlots
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: warning, queue: q}
            exp_annotations: {summary: "Workers of q miss their slots. Give them more CPU, or more slack."}
