# Alert rules for Prometheus. A campaign may wait for hours by design: fit
# SpillwayLongWait to your queues.
groups:
  - name: spillway
    rules:
      - alert: SpillwayDown
        expr: absent(spillway_redis_up == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker is running and able to reach Redis, so nothing is sent."
      - alert: SpillwayQueueHasNoWorker
        expr: max by (queue) (spillway_queue_workers) == 0 and max by (queue) (spillway_queue_jobs{state="waiting"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Jobs wait in {{ $labels.queue }}, and no worker has it in its config."
      - alert: SpillwayCircuitOpen
        expr: max by (queue) (spillway_queue_circuit_open) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The provider of {{ $labels.queue }} is down or refuses the account. Its jobs wait."
      - alert: SpillwayTenantsHeld
        expr: max by (queue) (spillway_queue_held_tenants) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Tenants of {{ $labels.queue }} have been backing off for half an hour."
      - alert: SpillwayJobsDying
        expr: max by (queue) (spillway_queue_jobs{state="dead"}) > max by (queue) (spillway_queue_jobs{state="dead"} offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "Jobs in {{ $labels.queue }} have gone dead. The dashboard has their errors."
      - alert: SpillwayJobsExpiring
        expr: max by (queue) (increase(spillway_queue_finished_total{state="expired"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Jobs in {{ $labels.queue }} expired before they could start."
      - alert: SpillwayLongWait
        expr: max by (queue) (spillway_queue_oldest_wait_seconds) > 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A job in {{ $labels.queue }} has waited over an hour."
      - alert: SpillwayQuotaNearlySpent
        expr: max by (queue, quota) (spillway_queue_quota_used / spillway_queue_quota_limit) > 0.9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.queue }} has used over 90% of {{ $labels.quota }}."
      - alert: SpillwayMissingSlots
        expr: sum by (queue) (rate(spillway_worker_handbacks_total[5m])) > 0.05 * sum by (queue) (rate(spillway_worker_attempts_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Workers of {{ $labels.queue }} miss their slots. Give them more CPU, or more slack."
