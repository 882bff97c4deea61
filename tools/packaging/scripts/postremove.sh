#!/bin/sh
# The data, the key and the user that owns them stay, even on a purge.
set -e
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi
