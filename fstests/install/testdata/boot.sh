#!/bin/bash
# boot.sh SCRATCH SHARED NAME: the first process of a machine. Its root is this host's under a
# layer in memory, so only SHARED, at /shared, can be changed for good. It ends with its input.
set -euo pipefail
declare -r scratch=$1 shared=$2 name=$3
declare device

mount --make-rprivate /
mount -t tmpfs tmpfs "$scratch"
cd "$scratch"
mkdir upper work root
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
cd root
mkdir -p shared host
mount --bind "$shared" shared
mount -t proc proc proc
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
for device in null zero urandom fuse; do
  cp -a "/dev/$device" dev
done
ln -s /proc/self/fd dev/fd
pivot_root . host
cd /
umount -l host

rm -rf /etc/dfs /var/lib/dfs /var/log/dfs*
mkdir -p /run/systemd/system "/shared/inbox/$name"
ln -sf /shared/bin/systemctl /usr/bin
hostname "$name"
# Debian gives a host's own name a loopback address.
{ echo 127.0.0.1 localhost; echo "127.0.1.1 $name"; grep -vw "$name" /shared/hosts || true; } >/etc/hosts

echo booted
read -r || true
