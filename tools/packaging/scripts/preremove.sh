#!/bin/sh
# dpkg says "remove" and rpm says 0, unless this is an upgrade.
set -e
if { [ "$1" = remove ] || [ "$1" = 0 ]; } && [ -d /run/systemd/system ]; then
  systemctl disable --now dfs-chunkd.service dfs-master.service
fi
