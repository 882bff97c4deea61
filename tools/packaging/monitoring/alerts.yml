# Alert rules for dfs. They expect every daemon of a cluster under the job "dfs".
groups:
  - name: dfs
    rules:
      - alert: DfsNoLeader
        expr: max by (job) (dfs_master_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No master leads, so every call waits
          description: Start the masters that are down. A majority must be up and reach each other.
      - alert: DfsNoMaster
        expr: absent(dfs_master_leader{job="dfs"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No master can be scraped
          description: Start the masters, each with --http.
      - alert: DfsMissingBlocks
        expr: dfs_cluster_missing_blocks > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Blocks have no whole copy on a live chunkd
          description: Bring the dead chunkds back, and do not wipe them. dfs fsck names the files.
      - alert: DfsMasterDiskFull
        expr: dfs_master_disk_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The leader's disk is full
          description: Free space on the disk of its --dir.
      - alert: DfsFull
        expr: dfs_cluster_free_bytes / dfs_cluster_capacity_bytes < 0.02
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The chunkds are over 98% full
          description: Add a chunkd or a disk, or delete files and old snapshots.
      - alert: DfsTooFewChunkds
        expr: dfs_cluster_chunkds{health="live"} < 2
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Fewer than two chunkds are live, so writes wait
          description: Start the chunkds that are down.
      - alert: DfsSpaceLow
        expr: dfs_cluster_free_bytes / dfs_cluster_capacity_bytes < 0.10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The chunkds are over 90% full
          description: Add a chunkd or a disk, or delete files and old snapshots.
      - alert: DfsDaemonDown
        expr: up{job="dfs"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A daemon cannot be scraped
          description: Check the process and its network.
      - alert: DfsDaemonNotReady
        expr: dfs_ready == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A daemon runs but does not serve
          description: Its /readyz and its log say why.
      - alert: DfsMasterUnreachable
        expr: dfs_cluster_unreachable_masters > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The leader does not hear from a master
          description: dfs status names it. Start it again, or run dfs master remove.
      - alert: DfsLeaderFlapping
        expr: sum by (job) (increase(dfs_master_elections_total[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: The leader keeps changing
          description: Check the masters' disks, load and network.
      - alert: DfsChunkdDead
        expr: dfs_cluster_chunkds{health="dead"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A chunkd is dead
          description: dfs status names it. Start it again, or run dfs node remove.
      - alert: DfsDiskFailed
        expr: dfs_chunkd_failed_disks > 0
        labels: {severity: warning}
        annotations:
          summary: A chunkd has a failed disk
          description: Its log names the disk. Restart it without that --dir.
      - alert: DfsRepairStalled
        expr: dfs_cluster_under_replicated_blocks > 0 and deriv(dfs_cluster_under_replicated_blocks[10m]) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Blocks have too few copies, and their number does not fall
          description: Add a chunkd, or free some space.
      - alert: DfsDeletionsHeld
        expr: dfs_cluster_held_chunkds > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The master runs on old metadata
          description: Start it on its newest directory, or run dfs node resume.
      - alert: DfsChecksumErrors
        expr: increase(dfs_client_checksum_errors_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A client has read corrupt bytes, and fetched them elsewhere
          description: Its log names the chunkd. Check that machine's disks.
      - alert: DfsSlowMaster
        expr: histogram_quantile(0.99, rate(dfs_cluster_call_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One call in a hundred waits over a second for the master
          description: dfs top shows the busy clients.
