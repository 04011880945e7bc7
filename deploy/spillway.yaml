# A worker's configuration. docs/configuration.md lists every key.
redis: ${REDIS_URL:-redis://localhost:6379}

queues:
  crm:
    rate: 100/s # the even pace, across all workers
    burst: 20 # after idling, this many go at once
    concurrency: 50
    quotas:
      - 5000/h # rolling
      # Low-priority jobs stop here, which leaves the rest of the day for urgent ones.
      - { limit: 40000/day, window: fixed, zone: Asia/Shanghai, up_to: low }
    tenant_defaults: { rate: 10/s, burst: 2, max_backlog: 100000 }
    plans:
      pro: { rate: 50/s, burst: 10, weight: 3 }
    tenants:
      acme: { plan: pro }
    send:
      http:
        base_url: https://api.example.com
        headers: { Authorization: "Bearer ${CRM_TOKEN}" }
