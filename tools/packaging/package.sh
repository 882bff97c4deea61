#!/bin/bash
# package.sh DIST ARCH...: writes a .deb, an .rpm and a .tar.gz for each ARCH into DIST. It takes
# VERSION and NFPM_VERSION from the environment, and runs in the root of the source after `make build`.
set -euo pipefail
umask 022

mkdir -p "$1"
declare dist work arch format name
dist=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r tools/packaging/{nfpm.yaml,scripts} "$work"
GOBIN=$work go install "github.com/goreleaser/nfpm/v2/cmd/nfpm@$NFPM_VERSION"

for arch in "${@:2}"; do
  CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o "$work/dfs" ./tools/dfs

  DESTDIR=$work/root PREFIX=/usr HELPERDIR=/usr/sbin SYSCONFDIR=/etc tools/packaging/install.sh "$work/dfs"
  for format in deb rpm; do
    GOARCH=$arch env -C "$work" ./nfpm package --packager "$format" --target "$dist"
  done
  rm -r "$work/root"

  # The archive is for /usr/local, and leaves /etc out: unpacking it would overwrite the settings.
  name=dfs-$VERSION-linux-$arch
  DESTDIR=$work/root PREFIX=/usr/local HELPERDIR=/usr/local/sbin SYSCONFDIR=/etc tools/packaging/install.sh "$work/dfs"
  mv "$work/root/usr/local" "$work/root/$name"
  tar -C "$work/root" --owner=0 --group=0 --sort=name -czf "$dist/$name.tar.gz" "$name"
  rm -r "$work/root"
done
