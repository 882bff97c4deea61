# Unit tests for promtool. Each compares the set of alerts that fire.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a repair that advances and one failover raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="dfs",instance="m1"}', values: 1x10 0 1x30}
      - {series: 'dfs_master_leader{job="dfs",instance="m1"}', values: 1x10 0x30}
      - {series: 'dfs_master_leader{job="dfs",instance="m2"}', values: 0x10 1x30}
      - {series: 'dfs_master_elections_total{job="dfs",instance="m2"}', values: 0x10 1x30}
      - {series: 'dfs_cluster_under_replicated_blocks{job="dfs"}', values: 900-10x40}
      - {series: 'dfs_cluster_missing_blocks{job="dfs"}', values: 0x40}
      - {series: 'dfs_cluster_chunkds{job="dfs",health="live"}', values: 3x40}
      - {series: 'dfs_cluster_chunkds{job="dfs",health="dead"}', values: 0x40}
      - {series: 'dfs_cluster_capacity_bytes{job="dfs"}', values: 100x40}
      - {series: 'dfs_cluster_free_bytes{job="dfs"}', values: 11x40}
      - {series: 'dfs_cluster_call_seconds_bucket{job="dfs",le="0.001024"}', values: 0+999x40}
      - {series: 'dfs_cluster_call_seconds_bucket{job="dfs",le="+Inf"}', values: 0+1000x40}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[40m])
        eval_time: 40m
        exp_samples: []

  - name: all masters are down
    interval: 1m
    input_series:
      - {series: 'up{job="dfs",instance="m1"}', values: 0x5}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="DfsNoMaster"}', value: 1}
          - {labels: '{alertname="DfsDaemonDown"}', value: 1}

  - name: the masters cannot keep a leader
    interval: 1m
    input_series:
      - {series: 'dfs_master_leader{job="dfs",instance="m1"}', values: 0x15}
      - {series: 'dfs_master_elections_total{job="dfs",instance="m1"}', values: 0+1x15}
      - {series: 'dfs_ready{job="dfs",instance="m1"}', values: 0x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="DfsNoLeader"}', value: 1}
          - {labels: '{alertname="DfsLeaderFlapping"}', value: 1}
          - {labels: '{alertname="DfsDaemonNotReady"}', value: 1}

  - name: chunkds and their disks fail
    interval: 1m
    input_series:
      - {series: 'dfs_master_leader{job="dfs"}', values: 1x20}
      - {series: 'dfs_cluster_chunkds{job="dfs",health="live"}', values: 1x20}
      - {series: 'dfs_cluster_chunkds{job="dfs",health="dead"}', values: 2x20}
      - {series: 'dfs_cluster_missing_blocks{job="dfs"}', values: 4x20}
      - {series: 'dfs_cluster_under_replicated_blocks{job="dfs"}', values: 70x20}
      - {series: 'dfs_chunkd_failed_disks{job="dfs"}', values: 1x20}
      - {series: 'dfs_client_checksum_errors_total{job="dfs"}', values: 0x15 1x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DfsTooFewChunkds"}', value: 1}
          - {labels: '{alertname="DfsChunkdDead"}', value: 1}
          - {labels: '{alertname="DfsMissingBlocks"}', value: 1}
          - {labels: '{alertname="DfsRepairStalled"}', value: 1}
          - {labels: '{alertname="DfsDiskFailed"}', value: 1}
          - {labels: '{alertname="DfsChecksumErrors"}', value: 1}

  - name: the leader is full, slow, alone and on old metadata
    interval: 1m
    input_series:
      - {series: 'dfs_master_leader{job="dfs"}', values: 1x20}
      - {series: 'dfs_master_disk_full{job="dfs"}', values: 1x20}
      - {series: 'dfs_cluster_capacity_bytes{job="dfs"}', values: 100x20}
      - {series: 'dfs_cluster_free_bytes{job="dfs"}', values: 1x20}
      - {series: 'dfs_cluster_unreachable_masters{job="dfs"}', values: 1x20}
      - {series: 'dfs_cluster_held_chunkds{job="dfs"}', values: 3x20}
      - {series: 'dfs_cluster_call_seconds_bucket{job="dfs",le="1.048576"}', values: 0+90x20}
      - {series: 'dfs_cluster_call_seconds_bucket{job="dfs",le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DfsMasterDiskFull"}', value: 1}
          - {labels: '{alertname="DfsFull"}', value: 1}
          - {labels: '{alertname="DfsSpaceLow"}', value: 1}
          - {labels: '{alertname="DfsMasterUnreachable"}', value: 1}
          - {labels: '{alertname="DfsDeletionsHeld"}', value: 1}
          - {labels: '{alertname="DfsSlowMaster"}', value: 1}
