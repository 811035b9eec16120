global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

# The alert rules know the processes by these two job names.
scrape_configs:
  - job_name: lakegate-coordinator
    static_configs:
      - targets: ["coordinator-1:8181", "coordinator-2:8181"]
  - job_name: lakegate-rewriter
    dns_sd_configs:
      - { names: [rewriter], type: A, port: 8181, refresh_interval: 10s }
