# A Prometheus configuration for a dfs cluster. List the --http port of every daemon.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: dfs
    static_configs:
      - targets: ["m1:7401", "m2:7401", "m3:7401"]
        labels: {role: master}
      - targets: ["m1:7411", "m2:7411", "m3:7411"]
        labels: {role: chunkd}
