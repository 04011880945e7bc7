global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: spillway
    authorization: {credentials_file: monitor.token}
    static_configs:
      - targets: ["worker-1:7480", "worker-2:7480"]
