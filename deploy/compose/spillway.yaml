redis: redis://redis:6379
listen: 0.0.0.0:7480
tokens:
  - {role: admin, secret: "${ADMIN_TOKEN}"}
  - {role: monitor, secret: "${MONITOR_TOKEN}"}

queues:
  sms:
    type: sms
    rate: 10/s
    send:
      log: {} # put your provider here: see docs/senders.md
