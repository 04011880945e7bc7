# A first run, with no Redis and no provider:
#
#   go run ./cmd/worker --config deploy/demo.yaml --jobs deploy/demo.jsonl --drain
#
# Six messages go at once and the rest 250 ms apart. The file lists all of acme's
# first, yet the three tenants take turns.
queues:
  sms:
    type: sms # validate and cost the payloads as a real SMS sender would
    rate: 4/s
    burst: 6
    send:
      log: {}
