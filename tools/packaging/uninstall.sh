#!/bin/bash
# Removes what install.sh installed, but for the settings.
set -euo pipefail

declare -r root=${DESTDIR:-}$PREFIX

rm -f "$root"/bin/{dfs,dfs-mount} "${DESTDIR:-}$HELPERDIR/mount.fuse.dfs" \
  "$root"/lib/{sysusers.d/dfs.conf,systemd/system/dfs-{master,chunkd}.service} \
  "$root"/share/{bash-completion/completions/dfs,zsh/vendor-completions/_dfs,fish/vendor_completions.d/dfs.fish} \
  "$root"/share/dfs/{dfs.conf,alerts.yml,prometheus.yml,dashboard.json}
rm -f "$root"/share/man/man1/dfs{,-*}.1.gz
rm -rf "$root/share/doc/dfs"
# With PREFIX=~/.local, `dfs up` keeps its data here.
[[ ! -d $root/share/dfs ]] || rmdir --ignore-fail-on-non-empty "$root/share/dfs"
