#!/bin/bash
# install.sh PROGRAM: installs PROGRAM as dfs, with all that goes with it. This is the one list of
# files for `make install` and for every package. It takes DESTDIR, PREFIX, HELPERDIR and SYSCONFDIR
# from the environment, and runs in the root of the source, where bin/dfs writes the man pages.
set -euo pipefail
umask 022

declare -r program=$1 here=tools/packaging root=${DESTDIR:-}$PREFIX
declare -r helpers=${DESTDIR:-}$HELPERDIR settings=${DESTDIR:-}$SYSCONFDIR/dfs/dfs.conf

install -D -m 755 "$program" "$root/bin/dfs"
ln -sf dfs "$root/bin/dfs-mount"
mkdir -p "$helpers"
ln -sf "$PREFIX/bin/dfs" "$helpers/mount.fuse.dfs"

bin/dfs manual "$root/share"
gzip -9nf "$root"/share/man/man1/dfs{,-*}.1
install -D -m 644 -t "$root/share/dfs" "$here"/dfs.conf "$here"/monitoring/{alerts.yml,prometheus.yml,dashboard.json}
install -D -m 644 -t "$root/share/doc/dfs" README.md CHANGELOG.md CONTRIBUTING.md
install -D -m 644 -t "$root/share/doc/dfs/docs" docs/*.*

install -D -m 644 "$here/systemd/sysusers.conf" "$root/lib/sysusers.d/dfs.conf"
install -D -m 644 -t "$root/lib/systemd/system" "$here"/systemd/*.service
sed -i "s|^ExecStart=/usr/|ExecStart=$PREFIX/|" "$root"/lib/systemd/system/dfs-{master,chunkd}.service

[[ -e $settings ]] || install -D -m 644 "$here/dfs.conf" "$settings"
