#!/bin/sh
# Starts and restarts nothing: a cluster is upgraded one machine at a time.
set -e
if command -v systemd-sysusers >/dev/null; then
  systemd-sysusers dfs.conf
fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi
